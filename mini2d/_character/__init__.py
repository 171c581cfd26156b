"""`move_and_slide`: a kinematic character controller."""

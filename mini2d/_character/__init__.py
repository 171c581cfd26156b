"""`move_and_slide`: a kinematic character controller.

`batch` moves the characters of one call in turn, and writes the world at the end. In its turn (`controller`)
a character rides its floor, leaves the solids that it overlaps, collides and slides (`slide`), and looks for
the floor under it (`ground`). It may move other bodies on its way (`pushing`). Each body that is being moved
is an `actor`.
"""

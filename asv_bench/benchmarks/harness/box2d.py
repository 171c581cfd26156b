"""Box2D v3 behind the part of mini2d's API that the scenes use, so that one scene serves both.

It takes 4 substeps on one thread, and checks no input. Arenas lie side by side, 100 units apart.
"""

import numpy as np

SUBSTEPS = 4


def _vectors(values, count=None):
    """`values` as (n, 2) rows, repeated to `count` rows if that is given."""
    values = np.asarray(values, float)
    return values.reshape(-1, 2) if count is None else np.broadcast_to(values, (count, 2))


class _Column:
    """Reads and writes one number or vector for each id, through Box2D's calls on single objects."""

    def __init__(self, read, write=None):
        self._read, self._write = read, write

    def __getitem__(self, ids):
        values = np.array([self._read(one) for one in np.ravel(ids).tolist()])
        return values.reshape(np.shape(ids) + values.shape[1:])

    def __setitem__(self, ids, values):
        for one, value in zip(np.ravel(ids).tolist(), np.ravel(values).tolist(), strict=True):
            self._write(one, value)


class Joints:
    def __init__(self, world):
        self._world, self._joints = world, []
        self.motor_speed = _Column(lambda joint: self._joints[joint].motor_speed, self._drive)
        self.position = _Column(lambda joint: self._joints[joint].angle)

    def _drive(self, joint, speed):
        self._joints[joint].motor_speed = speed
        self._joints[joint].wake_bodies()

    def _add(self, create, a, b, anchors, motor_speed, max_motor, **options):
        """The scenes join bodies whose angle is 0, so local axes are those of the world."""
        a, b = np.broadcast_arrays(np.atleast_1d(a), b)
        bodies, first = self._world.bodies, len(self._joints)
        for i, j, anchor in zip(a.tolist(), b.tolist(), _vectors(anchors, len(a)), strict=True):
            point = tuple(anchor + self._world.origins[i])
            joint = create(
                body_a=bodies[i],
                body_b=bodies[j],
                local_anchor_a=bodies[i].local_point(point),
                local_anchor_b=bodies[j].local_point(point),
                enable_motor=max_motor > 0,
                motor_speed=motor_speed,
                max_motor_torque=max_motor,
                **options,
            )
            self._joints.append(joint)
        return np.arange(first, len(self._joints))

    def add_revolute(self, a, b, anchor, *, limits=None, motor_speed=0, max_motor=0):
        ends = {"enable_limit": True, "lower_angle": limits[0], "upper_angle": limits[1]} if limits else {}
        create = self._world.engine.create_revolute_joint
        return self._add(create, a, b, anchor, motor_speed, max_motor, **ends)

    def add_wheel(self, a, b, anchor, axis, *, hertz=4, damping_ratio=0.7, motor_speed=0, max_motor=0):
        spring = {"enable_spring": True, "hertz": hertz, "damping_ratio": damping_ratio}
        create = self._world.engine.create_wheel_joint
        return self._add(create, a, b, anchor, motor_speed, max_motor, local_axis_a=axis, **spring)


class World:
    def __init__(self, gravity=(0, 0), *, sleep=True):
        import pyb2d3

        self._b2 = pyb2d3
        self.engine = pyb2d3.World(gravity=gravity)
        self.engine.sleeping_enabled = sleep
        self.bodies = []
        self.origins = []  # of each body's arena
        self.joints = Joints(self)
        self.position = _Column(lambda body: np.array(tuple(self.bodies[body].position)) - self.origins[body])
        self.velocity = _Column(lambda body: tuple(self.bodies[body].linear_velocity))
        self.angle = _Column(lambda body: self.bodies[body].angle)

    def _add(
        self,
        positions,
        shapes,
        *,
        static=False,
        rotates=False,
        mass=1.0,
        velocity=(0, 0),
        angular_velocity=0.0,
        friction=0.0,
        arena=0,
    ):
        """Add a body at each position, with the list of `shapes` at the same place."""
        kind = "static" if static else "kinematic" if mass == np.inf else "dynamic"
        create = getattr(self.engine, f"create_{kind}_body")
        surface = self._b2.shape_def(material=self._b2.surface_material(friction=friction))
        rows, columns = np.divmod(np.broadcast_to(arena, len(positions)), 32)
        origins = 100.0 * np.column_stack([columns, rows])
        for position, own_shapes in zip(positions + origins, shapes, strict=True):
            body = create(position=tuple(position), fixed_rotation=kind == "dynamic" and not rotates)
            for shape in own_shapes:
                body.create_shape(surface, shape)
            if kind == "dynamic":
                data = body.mass_data
                data.rotational_inertia *= mass / data.mass
                data.mass = mass
                body.mass_data = data
            if not static:
                body.linear_velocity = velocity
                body.angular_velocity = angular_velocity
            self.bodies.append(body)
        self.origins.extend(origins)
        return np.arange(len(self.bodies) - len(positions), len(self.bodies))

    def add_circles(self, position, radius, **options):
        positions = _vectors(position)
        radii = np.broadcast_to(radius, len(positions)).tolist()
        return self._add(positions, [[self._b2.circle(radius=each)] for each in radii], **options)

    def add_boxes(self, position, half_size, **options):
        positions = _vectors(position)
        half_sizes = _vectors(half_size, len(positions)).tolist()
        return self._add(positions, [[self._b2.box(*each)] for each in half_sizes], **options)

    def add_capsules(self, start, end, radius, **options):
        halves = (_vectors(end) - _vectors(start)) / 2
        shapes = [[self._b2.capsule(tuple(-half), tuple(half), radius)] for half in halves]
        return self._add(_vectors(start) + halves, shapes, **options)

    def add_polygons(self, position, vertices, **options):
        return self.add_compounds(position, [vertices], **options)

    def add_compounds(self, position, pieces, **options):
        positions = _vectors(position)
        shapes = [self._b2.polygon(points=np.asarray(piece)) for piece in pieces]
        return self._add(positions, [shapes] * len(positions), **options)

    def step(self, dt):
        self.engine.step(dt, SUBSTEPS)

"""The fastest ways that we know to do mini2d's jobs with other Python libraries.

Each imports its library when called, and raises NotImplementedError on a scene where it is hopeless.
"""

import numpy as np


def _upper(first, second):
    keep = first < second
    return np.column_stack([first[keep], second[keep]])


def geoindex_tree(boxes):
    from geoindex_rs import rtree

    builder = rtree.RTreeBuilder(len(boxes), 8)
    builder.add(*np.ascontiguousarray(boxes.T))
    return builder.finish()


def _geoindex_join(first, second):
    from geoindex_rs import rtree

    found = rtree.tree_join(first, second)
    return found["left"].to_numpy(), found["right"].to_numpy()


def geoindex_pairs(boxes):
    tree = geoindex_tree(boxes)
    return _upper(*_geoindex_join(tree, tree))


def geoindex_level(static):
    fixed = geoindex_tree(static)

    def frame(dynamic):
        tree = geoindex_tree(dynamic)
        return _upper(*_geoindex_join(tree, tree)), np.column_stack(_geoindex_join(tree, fixed))

    return frame


def geoindex_rays(boxes, legs=5):
    """It has no rays, so join the boxes around each leg of those still flying, and test in numpy."""
    tree = geoindex_tree(boxes)

    def cast(origins, directions, reach):
        distances, flying = np.full(len(origins), np.inf), np.arange(len(origins))
        for leg in range(legs):
            start, step = origins[flying], directions[flying]
            ends = [start + step * (reach * mark / legs) for mark in (leg, leg + 1)]
            ray, body = _geoindex_join(geoindex_tree(np.hstack([np.minimum(*ends), np.maximum(*ends)])), tree)
            met, start, step = boxes.take(body, 0), start.take(ray, 0), step.take(ray, 0)
            times = (met[:, :2] - start) / step, (met[:, 2:] - start) / step
            enter = np.maximum(np.maximum(*np.minimum(*times).T), 0)
            hit = enter <= np.minimum(np.minimum(*np.maximum(*times).T), reach * (leg + 1) / legs)
            np.minimum.at(distances, flying[ray[hit]], enter[hit])
            flying = flying[distances[flying] == np.inf]
            if not len(flying):
                break
        return distances

    return cast


def _diagonals(boxes):
    """A box's diagonal has the box's envelope, and is cheaper to make than a polygon."""
    import shapely

    return shapely.linestrings(boxes.reshape(-1, 2, 2))


def _shapely_tree(lines):
    import shapely

    return shapely.STRtree(lines)


def shapely_pairs(boxes):
    lines = _diagonals(boxes)
    return _upper(*_shapely_tree(lines).query(lines))


def shapely_level(static):
    fixed = _shapely_tree(_diagonals(static))

    def frame(dynamic):
        lines = _diagonals(dynamic)
        return _upper(*_shapely_tree(lines).query(lines)), fixed.query(lines).T

    return frame


def _scipy_tree(points, leafsize=16):
    from scipy.spatial import cKDTree

    return cKDTree(points, leafsize=leafsize, balanced_tree=False, compact_nodes=False)


def scipy_pairs(boxes):
    """Centres within the longest side in the max norm, filtered unless all boxes are equal squares."""
    sides = boxes[:, 2:] - boxes[:, :2]
    longest = sides.max()
    if longest > 8 * sides.mean():
        raise NotImplementedError("a tree over centres needs boxes of similar size")
    equal = longest - sides.min() < 1e-9 * longest
    tree = _scipy_tree((boxes[:, :2] + boxes[:, 2:]) / 2, 8)
    pairs = tree.query_pairs(longest if equal else longest * (1 + 1e-9), p=np.inf, output_type="ndarray")
    if equal:
        return pairs
    a, b = boxes.take(pairs[:, 0], 0), boxes.take(pairs[:, 1], 0)
    return pairs[(a[:, 0] <= b[:, 2]) & (b[:, 0] <= a[:, 2]) & (a[:, 1] <= b[:, 3]) & (b[:, 1] <= a[:, 3])]


def scipy_radius(points, radius):
    return _scipy_tree(points).query_pairs(radius, output_type="ndarray")


def vesin_radius(points, radius):
    from vesin import NeighborList

    in_space = np.column_stack([points, np.zeros(len(points))])
    finder = NeighborList(cutoff=radius, full_list=False, n_threads=1)
    first, second = finder.compute(in_space, np.zeros((3, 3)), False, "ij", copy=False)
    return np.column_stack([np.minimum(first, second), np.maximum(first, second)])


def scipy_nearest(points, k):
    """Asks in the tree's own order, which is kinder to the cache, and puts the rows back."""
    tree = _scipy_tree(points)
    distances = np.empty((len(points), k + 1))
    distances[tree.indices] = tree.query(points[tree.indices], k + 1)[0]
    return distances[:, 1:]


def pykdtree_nearest(points, k):
    from pykdtree.kdtree import KDTree

    return KDTree(points).query(points, k + 1)[0][:, 1:]


def pymunk_walls(space, boxes, **attributes):
    import pymunk

    for box in boxes.tolist():
        shape = pymunk.Poly.create_box_bb(space.static_body, pymunk.BB(*box))
        for name, value in attributes.items():
            setattr(shape, name, value)
        space.add(shape)


def pymunk_circle(space, position, radius):
    """Add a body that does not spin, and return it and its shape."""
    import pymunk

    body = pymunk.Body(1, np.inf)
    body.position, shape = position, pymunk.Circle(body, radius)
    space.add(body, shape)
    return body, shape

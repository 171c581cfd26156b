"""One rule reads named columns: in every kind of table, in its CSV, and in every call."""

import collections
import io

import numpy as np
import pytest

import mini2d
from mini2d import World
from mini2d.io import read_boxes

pd, pl, pa = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))


def polars(frame):
    return pl.DataFrame(frame.to_dict("list"))


def arrow_structs(frame):
    return pa.array(frame.to_dict("records"))


TABLES = {
    "pandas": lambda frame: frame,
    "pandas structs": lambda frame: pd.Series(pd.arrays.ArrowExtensionArray(arrow_structs(frame))),
    "pandas dicts": lambda frame: pd.Series(frame.to_dict("records")),
    "polars": polars,
    "polars structs": lambda frame: polars(frame).to_struct(),
    "Arrow": pa.table,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow structs": arrow_structs,
    "Arrow chunks": lambda frame: pa.chunked_array([arrow_structs(frame)]),
    "records": lambda frame: frame.to_records(index=False),
    "dict": lambda frame: frame.to_dict("list"),
    "dicts": lambda frame: frame.to_dict("records"),
    "rows": lambda frame: [row for _, row in frame.iterrows()],
    "CSV": lambda frame: read_boxes(io.BytesIO(frame.to_csv(index=False).encode())),
    "CSV with an index": lambda frame: read_boxes(io.BytesIO(frame.to_csv().encode())),
}
POINT, BOX = [1, 2, 1, 2], [1, 2, 11, 8]


def table(names, values):
    return pd.DataFrame([values] * 3, columns=names.split(","))


def read(boxes):
    return mini2d.BruteForce(boxes).boxes.tolist()


@pytest.mark.parametrize(
    ("names", "values", "box"),
    [
        ("frame,id,x,y", [0, 0, 1, 2], POINT),
        ("lat,lon", [2, 1], POINT),
        ("y,x,vx,vy", [2, 1, 5, 5], POINT),
        ("frame,id,posY,posX", [0, 0, 2, 1], POINT),
        ("Centroid Y µm,Centroid X µm,Area", [2, 1, 9], POINT),
        ("vel_y,vel_x", [2, 1], POINT),
        ("x,y,r,g,b", [1, 2, 9, 9, 9], POINT),
        ("x,y,image_width,image_height", [1, 2, 640, 480], POINT),
        ("y,x,mass,size,ecc,signal", [2, 1, 9, 9, 9, 9], POINT),
        ("x,y,width_px,height_px", [1, 2, 10, 6], BOX),
        ("x,y,size_y,size_x", [1, 2, 6, 10], BOX),
        ("x,y,x_end,y_end", BOX, BOX),
        ("lo_x,hi_x,lo_y,hi_y", [1, 11, 2, 8], BOX),
        ("llx,urx,lly,ury", [1, 11, 2, 8], BOX),
        ("l,r,t,b", [1, 11, 2, 8], BOX),
        ("north,south,east,west", [8, 2, 11, 1], BOX),
        ("topLeftX,topLeftY,bottomRightX,bottomRightY", BOX, BOX),
        ("face_w,face_h,face_x,face_y", [10, 6, 1, 2], BOX),
        ("centroid_x,centroid_y,w,h,img_w,img_h", [6, 5, 10, 6, 640, 480], BOX),
        ("width,height,xmin,ymin,xmax,ymax", [640, 480, *BOX], BOX),
        ("X,Y,BX,BY,Width,Height,Major,Minor,Angle", [6, 5, 1, 2, 10, 6, 9, 5, 30], BOX),
        ("a,b,c,d", BOX, BOX),
    ],
)
def test_every_kind_of_table_gives_the_same_boxes(names, values, box):
    for kind, make in TABLES.items():
        assert read(make(table(names, values))) == [box] * 3, kind


@pytest.mark.parametrize(
    ("names", "named"),
    [
        ("pos_x,pos_y,width,height", "width"),
        ("x1,y1,x2,y2,x3,y3,x4,y4", "x3"),
        ("x0,y0,x1,y1,x2,y2,x3,y3", "x2"),
        ("cx,cy,w,h,angle", "angle"),
        ("cx,cy,w,h,r", "'r'"),
        ("xtl,ytl,xbr,ybr,rotation", "rotation"),
        ("x,y,length,width,height", "length"),
        ("image,width,height,x,y,box_width,box_height", "box_width"),
        ("width,height,x,y,obj_w,obj_h", "obj_w"),
        ("width,height,x,y,w,h", "'w'"),
        ("x,y,w,h,x0,y0", "x0"),
        ("bx,by,bw,bh,x,y,w,h", "bx"),
        ("x,y,bbox_w,bbox_h", "bbox_w"),
        ("x,y,dx,dy", "dx"),
        ("x,y,rx,ry", "rx"),
        ("x,y,objwidth,objheight", "objwidth"),
        ("x,y,w,h,obb_angle", "obb_angle"),
        ("x_tl,y_tl,x_tr,y_tr,x_br,y_br,x_bl,y_bl", "x_tr"),
        ("row,col", "row"),
        ("x,y,half_width,half_height", "half_width"),
        ("x,y,r", "'r'"),
        ("x,y,Diameter (mm)", "Diameter"),
        ("frame,id,u,v", "frame"),
        ("x,z", "'z'"),
        ("head_x,head_y,tail_x,tail_y", "head_x"),
    ],
)
def test_no_column_that_may_shape_the_box_is_dropped(names, named):
    for make in TABLES.values():
        with pytest.raises(ValueError, match=rf"{named}.*; (pass only|say which)"):
            read(make(table(names, [1] * len(names.split(",")))))


SURVEY = [("a", 1, 2), ("b", 3, 4), ("c", 8, 9)]


@pytest.mark.parametrize(
    "footer",
    [
        [("Total", 12, 15)],
        [("Mean", 4, 5), ("SD", 3.6, 3.6)],
        [("Min", 1, 2), ("Max", 8, 9)],
        [("sum:", 12, 15)],
    ],
)
def test_statistics_below_a_table_are_refused(footer):
    frame = pd.DataFrame(SURVEY + footer, columns=["label", "x", "y"])
    for make in (
        *TABLES.values(),
        lambda frame: frame.set_index("label"),
        lambda frame: list(frame.itertuples()),
    ):
        with pytest.raises(ValueError, match=r"(row 3|line 5).* totals or statistics"):
            read(make(frame))


def test_a_total_that_pandas_appended_is_refused():
    frame = table("x,y,w,h", [1, 2, 10, 6])
    frame.loc["Total"] = frame.sum()
    with pytest.raises(ValueError, match="boxes row 3, 'Total', holds totals"):
        read(frame)


@pytest.mark.parametrize(
    "rows",
    [
        [*SURVEY, ("Total", 7, 7)],  # a word on a receipt
        [*SURVEY, ("Max", 8, 9)],
        [("a", 13.401, 52.521), ("b", 13.405, 52.523), ("Total", 13.404, 52.5201)],  # a filling station
    ],
)
def test_rows_that_are_only_named_like_statistics_are_read(rows):
    frame = pd.DataFrame(rows, columns=["label", "x", "y"])
    for kind, make in TABLES.items():
        assert "CSV" in kind or len(read(make(frame))) == len(rows)


def test_a_dict_of_columns_may_hold_anything_else():
    others = {"title": "ab", "scale": np.float64(2), "tags": {1, 2}, "note": None, "image": np.zeros((2, 2))}
    assert read({"x": [1, 1], "y": [2, 2], **others}) == [POINT] * 2


def test_a_box_in_a_struct_column():
    box = table("xmin,xmax,ymin,ymax", [1, 11, 2, 8])
    nested = pa.table({"id": [7, 8, 9], "bbox": arrow_structs(box)})
    records = np.array([(7, (1, 11, 2, 8))] * 3, [("id", int), ("bbox", box.to_records(index=False).dtype)])
    for value in (nested, pl.from_arrow(nested), nested.to_pylist(), records):
        assert read(value) == [BOX] * 3


def test_a_lazy_table_is_told_to_collect():
    with pytest.raises(TypeError, match="collect"):
        read(polars(table("x,y", [1, 2])).lazy())


XY = np.array([(0.0, 9.0), (1.0, 5.0), (3.0, 9.5)])


def scene():
    world = World()
    world.add_circles(XY, 0.25)
    return world


def written(name, value):
    world = scene()
    world[name][:] = value
    world[name].add(world.ids, value)
    return world[name][:]


def added(method, *arguments, **options):
    world = World()
    ids = getattr(world, method)(*arguments, **options)
    return np.hstack([world.bounds(ids), world.velocity[ids]])


CALLS = {
    "overlap_pairs": lambda xy: mini2d.overlap_pairs(xy, XY, sort=True),
    "neighbors": lambda xy: mini2d.neighbors(XY, 1, queries=xy).indices,
    "boxes_from_centers": lambda xy: mini2d.boxes_from_centers(xy, xy),
    "index nearest": lambda xy: mini2d.KDTree(XY).nearest(xy).distances,
    "index raycast": lambda xy: mini2d.BVH([(-9, 20, 9, 21)]).raycast(xy, xy).distances,
    "decompose": lambda xy: np.sort(mini2d.decompose(xy)[0], axis=0),
    "add_boxes": lambda xy: added("add_boxes", xy, xy, velocity=xy),
    "add_capsules": lambda xy: added("add_capsules", (0, 0), xy, 1),
    "add_polygons": lambda xy: added("add_polygons", (0, 0), xy),
    "outlines": lambda xy: added("add_polygons", (0, 0), [xy, xy]),
    "position": lambda xy: written("position", xy),
    "velocity": lambda xy: written("velocity", xy),
    "within": lambda xy: scene().within(xy, 1).indices,
    "origins": lambda xy: scene().raycast(xy, (0, 1)).distances,
    "directions": lambda xy: scene().raycast((0, 0), xy).distances,
}


@pytest.mark.parametrize("call", CALLS)
def test_every_call_reads_points_by_name(call):
    frame, wanted = pd.DataFrame({"y": XY[:, 1], "x": XY[:, 0]}), CALLS[call](XY).tolist()
    assert wanted != CALLS[call](frame.to_numpy()).tolist()
    for points in (frame, frame.assign(id=7), polars(frame), list(frame.itertuples(index=False))):
        assert CALLS[call](points).tolist() == wanted


def test_one_named_vector():
    Place = collections.namedtuple("Place", "lat lon")
    for value in (Place(2, 1), {"y": 2, "x": 1}, pd.Series({"id": 7, "y": 2, "x": 1})):
        assert World(value).gravity.tolist() == [1, 2]
    assert added("add_boxes", (0, 0), table("h,w", [2, 1]))[0, :4].tolist() == [-1, -2, 1, 2]


def test_a_named_tuple_of_two_columns_of_two_rows():
    assert read(collections.namedtuple("Points", "x y")([1, 2], [3, 4])) == [[1, 3, 1, 3], [2, 4, 2, 4]]


def test_a_labelled_series_of_sizes_is_a_column():
    radii = pd.Series([1, 2, 3], ["door", "left wall", "lamp"])
    assert mini2d.boxes_from_centers([(0, 0)] * 3, radii)[:, 2].tolist() == [1, 2, 3]


def test_segments_keep_their_direction():
    walls = mini2d.BSP(table("x0,x1,y0,y1", [9, 1, 2, 2])[:1])
    assert walls.raycast((5, 0), (0, 1)).distances.tolist() == [2]
    with pytest.raises(ValueError, match="give x0, y0, x1, y1"):
        mini2d.BSP(table("x,y,w,h", [0, 0, 1, 1]))


def test_a_dask_table_is_read_by_the_same_rule():
    frames = pytest.importorskip("dask.dataframe")
    tracks = pd.DataFrame({"frame": 3, "id": [1, 2, 3], "x": [40.0, 800, 40], "y": [40.0, 600, 40]})
    lazy = frames.from_pandas(tracks, npartitions=2)
    assert mini2d.dask.overlap_pairs(lazy).compute().tolist() == [[0, 2]]
    assert mini2d.dask.radius_pairs(lazy, 1).compute().tolist() == [[0, 2]]
    structs = frames.from_pandas(TABLES["pandas structs"](tracks), npartitions=2)
    assert mini2d.dask.overlap_pairs(structs).compute().tolist() == [[0, 2]]


def test_shapely_geometries_are_told_what_to_pass():
    shapely = pytest.importorskip("shapely")
    square = shapely.box(0, 0, 1, 1)
    for shapes in (square, [square], np.array([square]), pd.Series([square]), [shapely.Point(0, 0)]):
        for call in (read, mini2d.decompose, lambda value: World().add_polygons((0, 0), value)):
            with pytest.raises(TypeError, match=r"shapely\.bounds.*shapely\.get_coordinates"):
                call(shapes)
    assert read(shapely.bounds([square])) == [[0, 0, 1, 1]]


def test_a_table_of_geometries_is_told_what_to_pass():
    geopandas = pytest.importorskip("geopandas")
    places = geopandas.GeoDataFrame({"x": [1], "y": [2]}, geometry=geopandas.points_from_xy([1], [2]))
    assert read(places) == read(places.bounds) == [POINT]
    for shapes in (places.geometry, places[["geometry"]], places.set_geometry(places.buffer(1))):
        with pytest.raises(TypeError, match=r"shapely\.bounds"):
            read(shapes)


@pytest.mark.parametrize("holder", [list, np.array, pd.Series])
def test_two_radii_are_never_taken_for_one_size(holder):
    centers = [(0, 0), (5, 0), (99, 0)]
    assert mini2d.boxes_from_centers(centers, holder([1, 4, 1]))[1].tolist() == [1, -4, 9, 4]
    with pytest.raises(ValueError, match=r"half_size is .* give a tuple .* shape \(n, 1\)"):
        mini2d.boxes_from_centers(centers[:2], holder([1, 4]))
    assert mini2d.boxes_from_centers(centers[:2], [[1], [4]])[1].tolist() == [1, -4, 9, 4]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_pair_means_x_and_y_for_any_number_of_bodies(count):
    centers = np.zeros((count, 2))
    assert mini2d.boxes_from_centers(centers, (1, 4)).tolist() == [[-1, -4, 1, 4]] * count
    assert (
        added("add_boxes", centers, (1, 4), velocity=np.array([2, 3])).tolist()
        == [[-1, -4, 1, 4, 2, 3]] * count
    )
    with pytest.raises(ValueError, match="half_size"):
        mini2d.boxes_from_centers(centers, (1, 4, 1))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("column", [pd.Series, pl.Series, pa.array])
def test_a_tables_column_is_never_one_pair(column, count):
    with pytest.raises(ValueError, match="half_size"):
        World().add_boxes(np.zeros((count, 2)), column([1, 4, 1][:count]))

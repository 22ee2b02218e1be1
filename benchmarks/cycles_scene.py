"""Runs inside Blender, for benchmarks.raytrace: blender -b -P cycles_scene.py -- SCENE.npz..."""

import sys
import time

import bpy
import numpy as np
from mathutils import Matrix, Vector


def create_material(name, roughness):
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    color_node = material.node_tree.nodes.new("ShaderNodeAttribute")
    color_node.attribute_name = "color"
    shader = material.node_tree.nodes["Principled BSDF"]
    shader.inputs["Roughness"].default_value = roughness
    material.node_tree.links.new(color_node.outputs["Color"], shader.inputs["Base Color"])
    return material


def add_object(data):
    scene_object = bpy.data.objects.new(data.name, data)
    bpy.context.scene.collection.objects.link(scene_object)
    return scene_object


def build_scene(arrays):
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    mesh = bpy.data.meshes.new("scene")
    vertices = arrays["triangles"].reshape(-1, 3)
    mesh.from_pydata(vertices.tolist(), [], np.arange(len(vertices)).reshape(-1, 3).tolist())
    mesh.attributes.new("color", "FLOAT_VECTOR", "FACE").data.foreach_set("vector", arrays["colors"].ravel())
    mesh.materials.append(create_material("diffuse", 0.8))
    mesh.materials.append(create_material("glossy", 0.1))
    mesh.polygons.foreach_set("material_index", arrays["is_glossy"].astype(int))
    add_object(mesh)

    sun = add_object(bpy.data.lights.new("sun", "SUN"))
    sun.data.energy = 5
    sun.rotation_euler = Vector(arrays["sun_direction"]).to_track_quat("Z", "Y").to_euler()
    scene.world = bpy.data.worlds.new("sky")
    scene.world.color = (0.5, 0.6, 0.8)

    scene.render.engine = "CYCLES"
    scene.camera = add_object(bpy.data.cameras.new("fisheye"))
    scene.camera.data.type = "PANO"
    scene.camera.data.clip_end = 1e5
    lens = scene.camera.data.cycles if bpy.app.version < (4,) else scene.camera.data
    lens.panorama_type = "FISHEYE_EQUIDISTANT"
    lens.fisheye_fov = np.radians(arrays["fov_deg"])

    scene.cycles.samples = 16
    scene.cycles.max_bounces = 1
    scene.cycles.use_denoising = False
    scene.cycles.use_adaptive_sampling = False
    scene.render.resolution_x = scene.render.resolution_y = int(arrays["size_px"])
    scene.render.use_persistent_data = True
    scene.render.image_settings.file_format = "JPEG"
    return scene


for scene_path in sys.argv[sys.argv.index("--") + 1 :]:
    arrays = np.load(scene_path)
    scene = build_scene(arrays)
    for view_index, pose in enumerate(arrays["poses"]):
        # Blender's camera looks along -z, with y up.
        scene.camera.matrix_world = Matrix(pose @ np.diag([1, -1, -1, 1]))
        scene.render.filepath = f"{scene_path}-{view_index}.jpg"
        start_time = time.perf_counter()
        bpy.ops.render.render(write_still=True)
        print(f"\nSECONDS {time.perf_counter() - start_time}")

"""The arrays through which the stages of a cast talk to one another.

Numba's cache watches only a kernel's own file, so no stage calls another. Each is a kernel that
reads the arrays of the stage before: `culling`, then those of `shapes`, then those of `shading`.
These numbers are compiled into the kernels: after changing one, delete each `__pycache__` in this
folder and below it.

All is float32 and in the axes of the frame that carries the rays, so precision does not depend on
how far that frame is from the world's origin. An array whose first axis is the environment may
have one row instead, which then serves all.
"""

TILE = 64
"""Neighbouring rays that are culled together and fill the SIMD lanes."""
GROUP = 16
"""Neighbouring tiles that are culled together first."""

# Rays: (environments, tiles, RAY, TILE). A ray sees what lies between NEAR and FAR.
ORIGIN, DIRECTION, NEAR, FAR, RAY = 0, 3, 6, 7, 8
# Rays that go on through a transparent geom have ONWARD_RAY rows. That geom is PASSED, and NEAR is
# just behind it. Geoms of higher ids may lie in the very same place, and count from PASSED_AT on.
PASSED, PASSED_AT, ONWARD_RAY = 8, 9, 10

# Hits: (environments, tiles, HIT, TILE). A miss has GEOM -1. NORMAL is not of unit length.
DISTANCE, GEOM, NORMAL, HIT = 0, 1, 2, 5
# Among meshes there are MESH_HIT rows. FACE is a triangle of the geom's mesh, or else -1. WEIGHTS
# are those of its second and third corner, and DENSITY is the change of UV in a unit of length.
FACE, WEIGHTS, UV, DENSITY, MESH_HIT = 5, 6, 8, 10, 11

# Cones: (environments, groups, GROUP + 1, CONE), one for each tile and then one for the group.
# Rays start within RADIUS of APEX, and point within an angle of AXIS.
APEX, AXIS, COS, SIN, RADIUS, REACH, CONE = 0, 3, 6, 7, 8, 9, 10

# Placed shapes: (environments, geoms, SHAPE). In a geom's own axes, the point p of the frame is
# ROTATION @ p + OFFSET.
ROTATION, OFFSET, SIZE, SHAPE = 0, 9, 12, 16

# A mesh's tree: the branches of a node, the bits that count a leaf's triangles, and the share of
# the mesh's radius by which each box is widened against rounding.
BRANCHES, LEAF_BITS, PADDING = 4, 3, 2e-6

# Looks: (environments, geoms, LOOK). TEXTURE is -1 for none.
COLOUR, ALPHA, EMISSION, TEXTURE, REPEAT, UNIFORM, GLOSS, SHININESS = 0, 3, 4, 5, 6, 8, 9, 10
LOOK = 11

# Light at the hits: (environments, tiles, SLANT + 1, TILE). The red, green and blue that fall on a
# primitive, or that leave a mesh, become the final colour. SLANT is the cosine between the ray and
# the normal.
SLANT = 3

# Lights, in float64 and the world's axes: (environments, lights, LIGHT).
KIND, POSITION, AIM, DIFFUSE, AMBIENT, SPECULAR = 0, 1, 4, 7, 10, 13
FALLOFF, CUTOFF, EXPONENT, LIGHT = 16, 19, 20, 21

# MuJoCo's `mjtGeom` and `mjtLightType`, and a light of ours that shines along each ray.
PLANE, HFIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = range(8)
SPOT, DIRECTIONAL, POINT, ALONG_RAY = 0, 1, 2, -1

# Textures: (textures, MEAN + 3), where MEAN is the mean red, green and blue. FORM is `mjtTexture`.
FORM, FIRST, WIDTH, HEIGHT, CHANNELS, SRGB, MEAN = range(7)
FLAT, CUBE, SKYBOX = range(3)
BLACK_SKY, WHITE_SKY = -1, -2  # in place of a skybox's texture

# What a ray does about a shape that it starts in: see `Rays`.
WALL, IGNORE, BLOCK = range(3)

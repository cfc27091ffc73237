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

# Hits: (environments, tiles, HIT, TILE). A miss has GEOM -1. NORMAL is not of unit length, and
# only a mesh sets UV, and DENSITY, by which UV changes in a unit of length.
DISTANCE, GEOM, NORMAL, UV, DENSITY, HIT = 0, 1, 2, 5, 7, 8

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

# Light at the hits: (environments, tiles, SHEEN or SHEEN + 3, TILE). First come the red, green and
# blue that a surface's colour tints, and later that colour itself. SLANT is the cosine between the
# ray and the normal. Only glossy rays have SHEEN, the highlight.
SLANT, SHEEN = 3, 4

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

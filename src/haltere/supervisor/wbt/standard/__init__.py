"""Haltere's own stand-ins for Webots' common PROTOs.

They are made of primitives. Their fields, defaults and dimensions are those that Cyberbotics
publishes in Webots' user guide, and for the e-puck, those of GCtronic's robot.
"""

from haltere.supervisor.wbt.standard.appearances import APPEARANCES
from haltere.supervisor.wbt.standard.epuck import EPUCK
from haltere.supervisor.wbt.standard.objects import OBJECTS

STANDARD = APPEARANCES | OBJECTS | EPUCK

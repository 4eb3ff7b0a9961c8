"""A chip with two engines beside one core: an exact, digital one, and an analog one that takes less energy."""

from edgewright.describe import Chip, KiB, Memory, MiB
from edgewright.targets import aimc, cv32e40p, dimc


def chip(sigma: float = 0.06) -> Chip:
    ram = Memory("ram", 2 * MiB, width=64, pj=0.7, host=0x2000_0000)
    cells = Memory("cells", 128 * KiB, width=dimc.SIDE**2, pj=0.001)
    analog, trits = aimc.array(ram, sigma=sigma)
    units = [dimc.macro(ram, cells), analog]
    return Chip(cores=cv32e40p.chip().cores, memories=[ram, cells, trits], units=units, mhz=200, leakage_uw=500)

"""A tsunami enters the Strait of Juan de Fuca, on the relief that matplotlib ships. The fault is made up."""

from matplotlib.cbook import get_sample_data

import oceanhalo as oh

relief = get_sample_data("topobathy.npz")
sea = oh.Bathymetry.from_arrays(relief["longitude"] - 360, relief["latitude"], relief["topo"], coordinates="degrees")
domain = oh.Domain(sea.grid(spacing=0.01))
model = oh.Inundation(domain, bed=sea, manning=0.025, dry_depth=0.01, edges="open")
model.displace(oh.Okada(x=-126.0, y=48.1, depth=5e3, strike=325, dip=11, rake=90, length=160e3, width=70e3, slip=12))
model.track(arrival_height=0.05, wet_depth=0.1)

gauges = {"Neah Bay": (-124.6, 48.42), "Victoria": (-123.4, 48.38), "Port Angeles": (-123.43, 48.17)}
output = oh.Output("juan_de_fuca.h5", every=600, gauges=gauges, gauge_every=30, dtype="float32", overwrite=True)
oh.Simulation(model, output=output).run(until=3 * 3600)

if domain.rank == 0:
    oh.plot("juan_de_fuca.h5", "juan_de_fuca.png", field="highest")
    oh.plot("juan_de_fuca.h5", field="arrival")
    oh.plot("juan_de_fuca.h5", field="gauges")

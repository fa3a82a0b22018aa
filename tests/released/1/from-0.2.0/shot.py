"""A model of whole steps, whose checkpoint holds a record: shot.py OUTPUT UNTIL"""

import sys

import oceanhalo as oh

domain = oh.Domain(oh.Grid(x=oh.Axis(12), y=oh.Axis(8)))
domain.field("c")
traces = oh.Points(domain, [[7.25, 4.5]]).record("c")


def spread(c):
    return {"c": c + (c.at(x=1) + c.at(x=-1) + c.at(y=1) + c.at(y=-1) - 4 * c) / 8}


model = oh.Model(domain, step=[spread, oh.Points(domain, [[4.0, 4.0]]).inject("c", 1.0), traces])
oh.Simulation(model, output=oh.Output(sys.argv[1], every=10, resume=True)).run(until=float(sys.argv[2]))
print(traces.values.tolist())

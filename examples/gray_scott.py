"""Gray-Scott patterns from noise. As an oh.Model it has output, restart and progress, and can be benchmarked:

mpirun -n 2 oceanhalo bench --model gray_scott:reactor
"""

import oceanhalo as oh


def laplacian(f):
    return f.at(x=1) + f.at(x=-1) + f.at(y=1) + f.at(y=-1) - 4 * f


def react(a, b, feed, kill):
    growth = a * b * b
    return {"a": 0.16 * laplacian(a) - growth + feed * (1 - a), "b": 0.08 * laplacian(b) + growth - (feed + kill) * b}


def reactor(domain):
    domain.field("a", 0.42)
    domain.field("b", oh.noise(domain.grid, seed=7, mean=0.25, deviation=0.05))
    return oh.Model(domain, react, stepper="euler", scalars={"feed": 0.04, "kill": 0.059}, stable_step=1.0)


if __name__ == "__main__":
    model = reactor(oh.Domain(oh.Grid(x=oh.Axis(192, periodic=True), y=oh.Axis(128, periodic=True))))
    # Stop it, and run it again on any number of ranks: it goes on from the checkpoint.
    output = oh.Output("gray_scott.h5", every=500, checkpoint_every=1000, resume=True)
    oh.Simulation(model, output=output).run(until=3000)
    model.domain["b"].plot("gray_scott.png")

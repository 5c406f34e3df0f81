"""Time the plain and the best schedule of each example in the gallery."""

import loopc
from looplab import gallery, units

if __name__ == "__main__":
    for name in gallery.names():
        example = gallery.load(name)
        plans = (
            loopc.lower(example.out, example.sizes, example.schedules[label])
            for label in ("plain", "best")
        )
        times = [units.duration(plan.compile().benchmark(seconds=0.4).median) for plan in plans]
        print(f"| `{name}` | {' | '.join(times)} |")

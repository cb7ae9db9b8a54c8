"""Fit eight simulated drives at once, and find the one with a fault."""

from jaxfd import fleet, simulate

MACHINES, FAULTY = 8, 5


def main() -> None:
    healthy = [simulate.run(0.5, seed=machine) for machine in range(MACHINES)]
    machines = fleet.fit(healthy, method="linear", far=0.001)
    print(machines)

    faults = {FAULTY: simulate.Fault("F1", onset=0.1)}
    runs = [
        simulate.run(0.5, faults=faults.get(i, ()), seed=100 + i)[: 3000 + 250 * i] for i in range(MACHINES)
    ]
    for machine, result in enumerate(fleet.detect(machines, runs, k=3, n=4)):
        print(f"machine {machine}: {len(result.score):,} rows, {result.alarm.mean():6.1%} in alarm")


if __name__ == "__main__":
    main()

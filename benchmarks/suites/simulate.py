"""The simulator beside motulator at the same control period, and the metrics beside scikit-learn."""

import math
from functools import partial

import jax
import numpy as np

from benchmarks.harness import Call, Cases, Job
from jaxfd import metrics, simulate
from jaxfd.device import by_platform


def cases(quick: bool) -> Cases:
    seconds = 0.25 if quick else 1.0
    yield f"one run of {seconds:g} s", partial(_one_run, seconds)
    runs = by_platform(cpu=16 if quick else 128, accelerator=4096)
    yield f"{runs} vmapped runs of {seconds:g} s", partial(_batch, runs, seconds)
    rows = 10**5 if quick else 10**6
    yield f"AUC and AUC-PR of {rows} rows", partial(_areas, rows)


def _one_run(seconds: float) -> Job:
    """Our time includes the quarter second of settling, which is not counted as simulated."""
    return Job(
        lambda: simulate.run(seconds).values,
        peers={"motulator (float64)": partial(_motulator, seconds)},
        goal=50,
    )


def _batch(runs: int, seconds: float) -> Job:
    """motulator has no batches: its time for these is that of the row above, times the runs."""
    inputs = simulate.inputs(seconds)
    batch = jax.jit(jax.vmap(lambda seed: simulate.trace(inputs, seed).values))
    return Job(batch, (np.arange(runs, dtype=np.uint32),), sharded=(0,))


def _motulator(seconds: float) -> Call:
    """The same motor, speed and load at motulator's cheapest: averaged switching, a stiff link and RK23."""
    from motulator.drive import model
    from motulator.drive.control import im

    drive, condition = simulate.Drive(), simulate.Condition()
    coupling, speed = drive.rotor_coupling, condition.speed * drive.shaft_per_kmh
    motor = model.InductionMachineInvGammaPars(
        n_p=round(drive.pole_pairs),
        R_s=drive.stator_resistance,
        R_R=coupling**2 * drive.rotor_resistance,
        L_sgm=drive.transient_inductance,
        L_M=coupling * drive.magnetizing_inductance,
    )
    settings = im.CurrentVectorControllerCfg(
        psi_s_nom=drive.rated_flux * (1 + drive.stator_leakage / drive.magnetizing_inductance),
        i_s_max=drive.current_limit,
        w_s_nom=drive.pole_pairs * speed,
        sensorless=False,
        T_s=1 / simulate.RATE,
    )

    def call() -> np.ndarray:
        shaft = model.MechanicalSystem(J=drive.inertia)
        shaft.state.w_M = speed
        shaft.set_external_load_torque(condition.load)
        plant = model.Drive(
            model.InductionMachine(motor),
            shaft,
            model.VoltageSourceConverter(u_dc=drive.dc_voltage),
            sensors=model.DriveSensors(w_M=model.Sensor()),
        )
        control = im.VectorControlSystem(
            im.CurrentVectorController(motor, settings),
            im.SpeedController(J=drive.inertia, alpha_s=math.tau * drive.speed_bandwidth),
        )
        control.set_speed_ref(speed)
        solver = model.SolverCfg(method="RK23")
        result = model.Simulation(plant, control, show_progress=False, cfg=solver).simulate(seconds)
        if not result.success:
            raise RuntimeError("motulator stopped early")
        return result.mdl.machine.i_s_ab

    return call


def _areas(rows: int) -> Job:
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < 0.1
    score = (rng.normal(size=rows) + labels).astype(np.float32)

    def scikit_learn() -> Call:
        from sklearn.metrics import average_precision_score, roc_auc_score

        return lambda: np.array([roc_auc_score(labels, score), average_precision_score(labels, score)])

    return Job(
        lambda: np.array([metrics.roc_auc(labels, score), metrics.average_precision(labels, score)]),
        peers={"scikit-learn (float32)": scikit_learn},
    )

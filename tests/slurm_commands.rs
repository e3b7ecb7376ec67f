//! Slurm's commands on dandori.

//! The list of commands, with their help and examples.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use dandori_model::api::Action;

use crate::commands::{
    access, actions, advise, agent, apps, backtest, cluster, daemons, data, diagnose, doctor, forecast, get,
    history, images, jobs, logs, net, node, notices, policy, power, predict, replay, run, service, show,
    slurm, status, steps, storage, submit, survey, up, usage, wait, what_if, workspace,
};
use crate::host::ServerFlags;
use crate::output;

/// The end of a command's help.
macro_rules! examples {
    ($($line:literal),+ $(,)?) => { concat!("\x1b[1m\x1b[4mExamples:\x1b[0m" $(, "\n  ", $line)+) };
}

pub(crate) use examples;

/// Runs your commands on your machines, in turn, and keeps their results
#[derive(Parser)]
#[command(name = "dandori", version, max_term_width = 110, after_help = examples![
    "dandori run -- hostname                    # there is nothing to set up first",
    "dandori submit --cpus 4 --time 2h job.sh",
    "ls *.csv | dandori submit --each-line - -- gzip {}",
    "dandori help submit",
])]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command as a job, show its output, and exit as it did
    ///
    /// Stdin is forwarded, and Ctrl-C cancels the job. The exit status is the job's own, 130 if it was
    /// cancelled, and 125 if dandori itself failed.
    #[command(
        override_usage = "dandori run [OPTIONS] -- COMMAND...\n       dandori run [OPTIONS] SCRIPT [ARGUMENT]...\n       dandori run [OPTIONS] --app NAME [FIELD=VALUE]...",
        after_help = examples![
            "dandori run -- python3 train.py --epochs 3",
            "dandori run --cpus 8 --memory 16G -- make -j8",
            "dandori run -- sort < words.txt > sorted.txt",
            "dandori run --gpus 1 --pty   # a shell on a node",
        ]
    )]
    Run(run::Run),

    /// Queue a job, and print its id
    ///
    /// The job runs in this folder with this environment, or with --stage in a scratch folder on any node.
    /// Arguments reach the program as given, with no shell. A script is copied at once, so later edits do
    /// not change the job.
    #[command(
        override_usage = "dandori submit [OPTIONS] -- COMMAND...\n       dandori submit [OPTIONS] SCRIPT [ARGUMENT]...\n       dandori submit [OPTIONS] --app NAME [FIELD=VALUE]...",
        after_help = examples![
            "dandori submit --cpus 4 --time 2h -- ./simulate --steps 1000",
            "dandori submit --array 1-100%10 sweep.sh   # each task sees $DANDORI_TASK",
            "ls *.csv | dandori submit --each-line - -- gzip {}",
            "dandori submit --after 12,13 report.sh",
            "dandori submit --input data --collect out -- ./simulate data   # needs no shared folder",
            "dandori submit --nodes 4 --cpus 8 -- mpirun ./app",
            "dandori submit --app table-summary table=results.csv",
        ]
    )]
    Submit(submit::Submit),

    /// Say what a job would need, going by past jobs, without submitting it
    #[command(
        override_usage = "dandori predict [OPTIONS] -- COMMAND...\n       dandori predict [OPTIONS] SCRIPT [ARGUMENT]...\n       dandori predict [OPTIONS] --app NAME [FIELD=VALUE]...",
        after_help = examples!["dandori predict -- ./simulate --steps 8000", "dandori predict --json --cpus 4 job.sh"]
    )]
    Predict(predict::Predict),

    /// Say what kind of job yours is, and be told what to ask for
    ///
    /// It offers the soonest, the cheapest and a balanced request that this cluster accepts from you. With no
    /// --prefer it asks for the weights. A command's past runs size the request, and flags that you give stay.
    #[command(
        override_usage = "dandori advise [--prefer WEIGHTS] [OPTIONS] [-- COMMAND...]\n       dandori advise [--prefer WEIGHTS] [OPTIONS] SCRIPT [ARGUMENT]...",
        after_help = examples![
            "dandori advise --patterns",
            "dandori advise --prefer gpu=5,compute=2",
            "dandori advise --prefer 0:3:0:5:0:1 --json -- ./simulate --steps 8000",
            "dandori advise --prefer storage=4,large=1 --choose cheapest --sbatch",
        ]
    )]
    Advise(advise::Advise),

    /// Answer the survey from which advice learns, or analyse its answers
    #[command(subcommand, after_help = examples!["dandori survey answer", "dandori survey fit answers.csv --factors 5"])]
    Survey(survey::Command),

    /// Wait until jobs have ended, and exit 0 only if all succeeded
    #[command(after_help = examples!["dandori wait   # for all your jobs", "dandori wait 12 13_4", "dandori wait --name sweep"])]
    Wait(wait::Wait),

    /// List your jobs
    #[command(after_help = examples!["dandori jobs", "dandori jobs --all --limit 20", "dandori jobs --state failed --json"])]
    Jobs(jobs::Jobs),

    /// Show all that is known of a job or a task
    #[command(after_help = examples!["dandori show 12", "dandori show 12_3 --json"])]
    Show(show::Subject),

    /// Say why a job waits and when it should start, or why it failed
    #[command(after_help = examples!["dandori why 12"])]
    Why(show::Subject),

    /// Print a job's output
    #[command(after_help = examples!["dandori logs 12 --follow", "dandori logs 12_3 --stderr --attempt 1"])]
    Logs(logs::Logs),

    #[command(flatten)]
    Get(get::Command),
    #[command(flatten)]
    Steps(steps::Command),
    /// End jobs and every process that they started
    #[command(after_help = examples!["dandori cancel 12 13_4", "dandori cancel --name sweep", "dandori cancel --state queued,held"])]
    Cancel(actions::Cancel),

    /// Keep waiting jobs from starting
    #[command(after_help = examples!["dandori hold 12", "dandori hold --state queued"])]
    Hold(actions::Chosen),

    /// Let held jobs start
    #[command(after_help = examples!["dandori release 12", "dandori release --state held"])]
    Release(actions::Chosen),

    /// Pause running jobs
    #[command(after_help = examples!["dandori suspend 12", "dandori suspend --state running"])]
    Suspend(actions::Chosen),

    /// Let suspended jobs go on
    #[command(after_help = examples!["dandori resume 12", "dandori resume --state suspended"])]
    Resume(actions::Chosen),

    /// Run the failed tasks of jobs again
    #[command(after_help = examples!["dandori retry 12", "dandori retry 12_3", "dandori retry --state failed"])]
    Retry(actions::Chosen),

    /// Run jobs again from the start, and end them first if they are running
    #[command(after_help = examples!["dandori requeue 12", "dandori requeue 12_3 --hold"])]
    Requeue(actions::Requeue),

    /// Send a signal to running jobs
    #[command(after_help = examples!["dandori signal USR1 12", "dandori signal HUP --name sweep --to program"])]
    Signal(actions::Signal),

    /// Change the limits, priority or name of jobs, running ones too
    #[command(override_usage = "dandori update [OPTIONS] [ID]... CHANGE...", after_help = examples![
        "dandori update 12 --time 6h",
        "dandori update 12 --memory none",
        "dandori update --name sweep --max-running 4",
    ])]
    Update(actions::Change),

    /// Delete finished jobs and their output
    #[command(after_help = examples!["dandori purge 12", "dandori purge --older-than 30d", "dandori purge --all"])]
    Purge(actions::Purge),

    /// Import, export or forget the past jobs that estimates are learned from
    #[command(subcommand, after_help = examples!["dandori history import sacct.txt", "dandori history export --out history.jsonl"])]
    History(HistoryCommand),

    /// See how good estimates and forecasts would have been on a log
    #[command(subcommand, after_help = examples!["dandori backtest jobs sacct.txt", "dandori backtest load load.csv"])]
    Backtest(BacktestCommand),

    /// Schedule a log's jobs again, and compare the waits under each policy
    ///
    /// The jobs arrive as they did, at one pool of equal processors that starts empty. It needs no server.
    #[command(after_help = examples![
        "dandori replay site.swf.gz",
        "dandori replay sacct.txt --cpus 2048",
        "dandori replay site.swf.gz --policy easy --out starts.csv",
        "dandori replay site.swf.gz --power --boot-time 3m",
    ])]
    Replay(replay::Replay),

    /// Replay this site's own jobs with more or fewer nodes or licences, and compare the waiting
    #[command(after_help = examples![
        "dandori what-if --nodes lab1+2          # two more nodes like lab1",
        "dandori what-if --license ansys=12 --last 90d",
        "dandori what-if --nodes lab1-1 --nodes gpu1+1 --json",
    ])]
    WhatIf(what_if::WhatIf),

    /// Say whether the server answers, and how busy it is
    #[command(after_help = examples!["dandori status", "dandori status --json"])]
    Status(output::Format),

    /// List the machines that run jobs
    #[command(after_help = examples!["dandori nodes", "dandori nodes --json"])]
    Nodes(output::Format),

    /// Show the load that a machine is expected to have in the next hour
    #[command(after_help = examples!["dandori forecast lab1", "dandori forecast lab1 --json"])]
    Forecast(forecast::Forecast),

    /// Add, drain, label, wake and remove machines
    #[command(subcommand, after_help = examples!["dandori node token", "dandori node drain lab1"])]
    Node(node::Command),

    /// Show which machines sleep and what they draw, or stop and start the whole cluster
    #[command(after_help = examples!["dandori power", "dandori power off --at 18:00", "dandori power on"])]
    Power(power::Power),

    /// Let scripts and tools that were written for Slurm use dandori
    #[command(subcommand, after_help = examples!["dandori slurm install ~/.local/bin"])]
    Slurm(slurm::Command),

    /// Keep named data sets, which jobs read from the nearest copy
    #[command(subcommand, after_help = examples![
        "dandori data put /sets/hg38 --name genome --everyone",
        "dandori submit --input data:genome -- ./align genome",
    ])]
    Data(data::Command),

    /// Show how the nodes are connected and what travels between them, or place a program's ranks
    #[command(subcommand, after_help = examples!["dandori net groups", "dandori net find --gpus 1", "dandori net plan 12"])]
    Net(net::Command),

    /// Reserve nodes as a virtual cluster with the packages that you name, and run commands in it
    #[command(subcommand, after_help = examples![
        "dandori cluster create sim --nodes 4 --packages mpich,mpi4py",
        "dandori cluster exec sim -- mpirun ./model",
        "dandori submit --cluster sim job.sh",
    ])]
    Cluster(cluster::Command),

    /// Show the conda environments that nodes keep, and the time that they have saved
    #[command(after_help = examples!["dandori images", "dandori images --builds", "dandori images --lock 12 > lock.txt"])]
    Images(images::Images),

    /// Compare a failed or hung run with good ones, and rank what differs: calls, output, nodes and parameters
    #[command(after_help = examples![
        "dandori diagnose 12",
        "dandori diagnose --import bad.json --good good-1.json good-2.json",
    ])]
    Diagnose(diagnose::Diagnose),

    #[command(flatten)]
    Apps(apps::Command),
    #[command(flatten)]
    Workspace(workspace::Command),
    #[command(flatten)]
    Usage(usage::Command),
    #[command(flatten)]
    Notices(notices::Command),
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Access(access::Command),
    /// Start a server, and an agent for this machine
    #[command(after_help = examples![
        "dandori up --detach",
        "dandori up --detach --cpus 6 --memory 24G           # keep some of the machine for yourself",
        "dandori up --detach --listen 0.0.0.0:7733            # let other machines join",
    ])]
    Up(up::Up),

    /// Stop this machine's server and agent; running jobs go on
    #[command(after_help = examples!["dandori down", "dandori cancel --state running; dandori down"])]
    Down,

    /// Run the server alone, in the foreground
    #[command(after_help = examples!["dandori server", "dandori server --listen 0.0.0.0:7733 --retention 90d"])]
    Server(ServerFlags),

    /// Run an agent, in the foreground, so that this machine takes jobs
    #[command(after_help = examples!["dandori agent --join TOKEN   # from `dandori node token`", "dandori agent --cpus 4       # once it has joined"])]
    Agent(agent::AgentFlags),

    /// Start this machine's server or agent at boot
    #[command(subcommand, after_help = examples!["dandori service install", "dandori service remove"])]
    Service(service::Command),

    /// Check this machine's set-up and the cluster, and say what to fix. It exits with 1 if there is a problem
    #[command(after_help = examples!["dandori doctor"])]
    Doctor(output::Format),

    #[command(flatten)]
    Storage(storage::Command),

    /// Print a script that completes commands and flags in your shell
    #[command(after_help = examples![
        "dandori completions bash > ~/.local/share/bash-completion/completions/dandori",
        "dandori completions fish > ~/.config/fish/completions/dandori.fish",
    ])]
    Completions { shell: clap_complete::Shell },

    /// Write a man page for each command into a folder
    #[command(after_help = examples!["dandori man-pages ~/.local/share/man/man1"])]
    ManPages { folder: std::path::PathBuf },
}

#[derive(Subcommand)]
pub enum HistoryCommand {
    /// Learn from logs of past jobs: Slurm's sacct, SWF or JSON Lines
    ///
    /// A job that was imported before is not added again, so logs may overlap.
    #[command(after_help = format!("{}\n  {} > sacct.txt", examples![
        "dandori history import sacct.txt",
        "dandori history import 2029.swf.gz history.jsonl",
        "# On a Slurm cluster, this makes the log:",
    ], dandori_trace::SACCT_COMMAND))]
    Import(history::ImportFlags),

    /// Write out the past jobs that the server knows
    #[command(after_help = examples![
        "dandori history export --out history.jsonl.gz",
        "dandori history export | dandori backtest jobs -",
        "dandori history export --format swf > site.swf",
    ])]
    Export(history::ExportFlags),

    /// Stop learning from past jobs, and delete them from the history
    #[command(after_help = examples!["dandori history forget 12 13", "dandori history forget --imported", "dandori history forget --all"])]
    Forget(history::ForgetFlags),
}

#[derive(Subcommand)]
pub enum BacktestCommand {
    /// Estimate each job of a log from the jobs before it, and score the estimates
    ///
    /// Time is estimated at a job's submission and memory at its start, from only what had ended by then. It
    /// needs no server.
    #[command(after_help = examples![
        "dandori backtest jobs sacct.txt",
        "dandori backtest jobs site.swf.gz --out estimates.csv",
        "dandori history export | dandori backtest jobs - --method templates",
    ])]
    Jobs(backtest::Jobs),

    /// Forecast the second half of each host's load, and score the forecasts
    ///
    /// A forecast is made from every twelfth sample, for the twelve that follow it. It needs no server.
    #[command(after_help = examples![
        "dandori backtest load load.csv.gz --out forecasts.csv",
        "dandori backtest load load.csv --method process-search",
    ])]
    Load(backtest::Load),
}

impl Command {
    /// `run` and `exec` leave the ordinary statuses to their command.
    pub fn failure_status(&self) -> ExitCode {
        if matches!(self, Self::Run(_) | Self::Steps(_) | Self::Cluster(cluster::Command::Exec { .. })) {
            ExitCode::from(run::OWN_FAILURE)
        } else {
            ExitCode::FAILURE
        }
    }

    pub fn execute(self) -> Result<ExitCode> {
        let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
        match self {
            Self::Run(flags) => run::run(flags),
            Self::Submit(flags) => done(submit::submit(flags)),
            Self::Predict(flags) => done(predict::predict(flags)),
            Self::Advise(flags) => done(advise::advise(flags)),
            Self::Survey(command) => done(command.execute()),
            Self::Forecast(flags) => done(forecast::forecast(flags)),
            Self::Wait(flags) => wait::wait(flags),
            Self::Jobs(flags) => done(jobs::jobs(flags)),
            Self::Show(subject) => done(show::show(subject)),
            Self::Why(subject) => done(show::why(subject)),
            Self::Logs(flags) => done(logs::logs(flags)),
            Self::Cancel(flags) => actions::cancel(flags),
            Self::Hold(chosen) => actions::act(chosen, Action::Hold),
            Self::Release(chosen) => actions::act(chosen, Action::Release),
            Self::Suspend(chosen) => actions::act(chosen, Action::Suspend),
            Self::Resume(chosen) => actions::act(chosen, Action::Resume),
            Self::Retry(chosen) => actions::act(chosen, Action::Retry),
            Self::Requeue(flags) => actions::requeue(flags),
            Self::Signal(flags) => actions::signal(flags),
            Self::Update(flags) => actions::update(flags),
            Self::Purge(flags) => actions::purge(flags),
            Self::History(HistoryCommand::Import(flags)) => done(history::import(flags)),
            Self::History(HistoryCommand::Export(flags)) => done(history::export(flags)),
            Self::History(HistoryCommand::Forget(flags)) => done(history::forget(flags)),
            Self::Backtest(BacktestCommand::Jobs(flags)) => done(backtest::jobs(flags)),
            Self::Backtest(BacktestCommand::Load(flags)) => done(backtest::load(flags)),
            Self::Replay(flags) => done(replay::replay(flags)),
            Self::WhatIf(flags) => done(what_if::what_if(flags)),
            Self::Status(format) => done(status::status(format)),
            Self::Nodes(format) => done(node::list(format)),
            Self::Node(command) => done(command.execute()),
            Self::Power(flags) => done(power::power(flags)),
            Self::Slurm(command) => done(command.execute()),
            Self::Up(flags) => done(up::up(flags)),
            Self::Down => done(up::down()),
            Self::Server(flags) => done(daemons::server(flags)),
            Self::Agent(flags) => done(agent::agent(flags)),
            Self::Get(command) => command.execute(),
            Self::Steps(command) => command.execute(),
            Self::Access(command) => command.execute(),
            Self::Data(command) => command.execute(),
            Self::Net(command) => done(command.execute()),
            Self::Cluster(command) => command.execute(),
            Self::Images(flags) => done(images::images(flags)),
            Self::Diagnose(flags) => done(diagnose::diagnose(flags)),
            Self::Apps(command) => command.execute(),
            Self::Notices(command) => command.execute(),
            Self::Usage(command) => command.execute(),
            Self::Workspace(command) => command.execute(),
            Self::Policy(command) => command.execute(),
            Self::Storage(command) => command.execute(),

            Self::Service(command) => done(command.execute()),
            Self::Doctor(format) => doctor::doctor(format),
            Self::ManPages { folder } => {
                let written = std::fs::create_dir_all(&folder)
                    .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
                done(written.with_context(|| format!("cannot write to {}", folder.display())))
            }
            Self::Completions { shell } => {
                // The generator panics if it cannot write, so it is not given stdout.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "dandori", &mut script);
                done(output::print_bytes(&script))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_has_examples() {
        fn check(command: &clap::Command) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("dandori"), "{} has no example", command.get_name());
            command.get_subcommands().for_each(check);
        }
        Cli::command().debug_assert();
        check(&Cli::command());
    }
}

//! `cluster`: virtual clusters.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use dandori_model::api::{Action, ActionRequest, Selection, WaitRequest};
use dandori_model::cluster::{ClusterState, VirtualCluster};
use dandori_model::{JobId, Span};

use super::steps::exec::{Exec, StepFlags, exec};
use crate::cli::examples;
use crate::connection::{Connection, Patience};
use crate::output::{self, Format, Table, note, progress, say, words};
use crate::submission::{self, cluster::ClusterFlags};

/// Between two looks at one that is being made.
const GLANCE: Duration = Duration::from_millis(200);

#[derive(Subcommand)]
pub enum Command {
    /// Reserve whole nodes, and build an environment on all of them
    ///
    /// It waits in the queue as a job does, and is charged as one for as long as it lasts. Its commands run in this
    /// folder, or with --stage in a scratch folder on each node.
    #[command(after_help = examples!["dandori cluster create sim --nodes 4 --packages mpich,mpi4py --time 2h"])]
    Create(Box<Create>),

    /// List your clusters, or as an admin everyone's
    #[command(after_help = examples!["dandori cluster list"])]
    List {
        #[command(flatten)]
        format: Format,
    },

    /// Run a command in a cluster now, on its first node unless told otherwise
    ///
    /// MPI finds all its nodes by itself. The exit status is the command's own, and 125 if dandori itself failed.
    #[command(after_help = examples![
        "dandori cluster exec sim -- mpirun ./model",
        "dandori cluster exec sim --all -- python --version",
        "dandori cluster exec sim --pty",
    ])]
    Exec {
        name: String,
        #[command(flatten)]
        step: StepFlags,
    },

    /// End a cluster, and cancel the jobs in it
    #[command(after_help = examples!["dandori cluster delete sim"])]
    Delete {
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
pub struct Create {
    /// [default: the first of c1, c2 and so on that is free]
    name: Option<String>,
    /// The same, as a flag
    #[arg(long = "name", id = "named", value_name = "NAME", conflicts_with = "name")]
    named: Option<String>,
    /// Return once it is queued
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Create(flags) => create(*flags)?,
            Self::List { format } => list(format)?,
            Self::Exec { name, step } => {
                let cluster = find(&Connection::open()?, &name)?;
                if cluster.state != ClusterState::Ready {
                    bail!("the cluster {name} is not ready; `dandori why {}` tells more", cluster.job);
                }
                return exec(Exec { job: Some(cluster.job.into()), step });
            }
            Self::Delete { name, format } => delete(&name, format)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn own(connection: &Connection) -> Result<Vec<VirtualCluster>> {
    let client = connection.client()?;
    let (user, mut clusters) = (client.status()?.user, client.clusters()?);
    clusters.retain(|cluster| cluster.user == user && cluster.state != ClusterState::Ending);
    Ok(clusters)
}

fn find(connection: &Connection, name: &str) -> Result<VirtualCluster> {
    let found = own(connection)?.into_iter().find(|cluster| cluster.name == name);
    found.with_context(|| format!("you have no cluster named {name:?}; `dandori cluster list` shows yours"))
}

fn create(Create { name, named, no_wait, format, cluster }: Create) -> Result<()> {
    let connection = Connection::open_or_start()?;
    let taken = own(&connection)?;
    let free =
        || (1..).map(|number| format!("c{number}")).find(|name| taken.iter().all(|it| it.name != *name));
    let name = name.or(named).or_else(free).unwrap_or_default();
    let job = submission::send(&connection, &cluster.into_submission(name.clone())?)?.job.id;
    let cluster = await_cluster(&connection, job, no_wait);
    progress::hide();
    let cluster = cluster?;
    if format.json {
        return output::print_json(&cluster);
    }
    say!("{name}")?;
    match cluster.ends {
        Some(ends) => note!("It is ready on {}, until {}.", cluster.nodes.join(", "), words::moment(ends)),
        None => note!("It is job {job}, and `dandori cluster list` shows when it is ready."),
    }
    if cluster.is_isolated == Some(false) {
        note!(
            "It is not isolated. For that its nodes need bubblewrap (`apt install bubblewrap`), and user namespaces."
        );
    }
    Ok(())
}

fn await_cluster(connection: &Connection, job: JobId, no_wait: bool) -> Result<VirtualCluster> {
    let mut told = None;
    loop {
        let clusters = connection.persist(Patience::Endless, |client| client.clusters())?;
        let cluster = clusters.into_iter().find(|cluster| cluster.job == job);
        let reason = || {
            Ok::<_, anyhow::Error>(
                connection.client()?.job(job.into())?.job.verdict.reason.unwrap_or_default(),
            )
        };
        match cluster {
            Some(cluster) if no_wait || cluster.state == ClusterState::Ready => return Ok(cluster),
            Some(VirtualCluster { state: ClusterState::Queued, .. }) if told.is_none() => {
                note!(
                    "It is job {job}, which stays in the queue if you leave. {}",
                    words::safe(told.insert(reason()?))
                );
            }
            Some(VirtualCluster { state: ClusterState::Building, nodes, .. }) if progress::is_wanted() => {
                progress::show(&format!("Building on {}", nodes.join(", ")));
            }
            Some(_) => {}
            None => bail!("the cluster did not come about. {}", words::safe(&reason()?)),
        }
        std::thread::sleep(GLANCE);
    }
}

fn list(format: Format) -> Result<()> {
    let clusters = Connection::open()?.client()?.clusters()?;
    if format.json {
        return output::print_json(&clusters);
    }
    if clusters.is_empty() {
        note!("There is no virtual cluster. `dandori cluster create` makes one.");
        return Ok(());
    }
    let mut table =
        Table::with_header(&["NAME", "USER", "JOB", "STATE", "ENDS", "ISOLATED", "NODES", "PACKAGES"]);
    for it in clusters {
        table.row([
            it.name,
            it.user,
            it.job.to_string(),
            it.state.to_string(),
            it.ends.map_or("-".into(), words::relative),
            it.is_isolated.map_or("-", |is| if is { "yes" } else { "no" }).into(),
            it.nodes.join(" "),
            words::safe(&it.packages.join(" ")),
        ]);
    }
    table.print()
}

fn delete(name: &str, format: Format) -> Result<()> {
    let connection = Connection::open()?;
    let (cluster, client) = (find(&connection, name)?, connection.client()?);
    let select = Selection { targets: vec![cluster.job.into()], ..Selection::default() };
    client.act(&ActionRequest { select: select.clone(), action: Action::Cancel })?;
    // A node that is out of touch would keep this waiting for minutes.
    client.wait(&WaitRequest { select, timeout: Span::seconds(15) })?;
    note!("Deleted the cluster {name}.");
    if format.json { output::print_json(&cluster) } else { Ok(()) }
}

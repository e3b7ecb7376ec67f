//! `pool`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use dandori_model::api::Limit;
use dandori_model::policy::Kind;
use dandori_model::power::{Pool, PoolStatus};
use dandori_model::{Size, Span, counted};

use super::change::{self, Change};
use super::{Remove, out_of};
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

const NEEDED: &str = "Needed by a new pool";
const EC2: &str = "On EC2";
const COMMANDS: &str = "On any other provider";

#[derive(Subcommand)]
pub enum Command {
    /// List the pools, with their instances and what they have spent this month
    #[command(after_help = examples!["dandori pool list", "dandori pool list --json"])]
    List(Format),

    /// Make a pool, or change what is given
    #[command(after_help = examples![
        "dandori pool set aws --max-instances 10 --max-spend 500 --price 0.36 --cpus 8 --memory 15G \\",
        "    --region eu-west-1 --keys-file /etc/dandori/aws --image ami-0abc --instance-type c7i.2xlarge",
        "dandori pool set aws --max-instances 0   # let its instances finish, and make no more",
    ])]
    Set(Box<Set>),

    /// Remove a pool that has no instance
    #[command(after_help = examples!["dandori pool remove aws"])]
    Remove(Remove),
}

#[derive(Args)]
pub struct Set {
    #[arg(value_parser = parse::word)]
    name: String,
    /// What an hour of one job's waiting is worth [default: ten times the price]
    #[arg(long, value_name = "MONEY", value_parser = worth)]
    worth: Option<Limit<f64>>,
    /// Destroy an instance after this long with no task [default: 5m]
    #[arg(long, value_name = "SPAN")]
    idle: Option<Span>,
    /// How long an instance takes to join, until that has been learned [default: 2m]
    #[arg(long, value_name = "SPAN")]
    boot_time: Option<Span>,
    /// The GPUs of an instance
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// A label of its instances, beside pool=NAME, or `none`. Repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = change::label)]
    label: Vec<Limit<(String, String)>>,
    /// Run only these users' jobs, or `none` for no such rule
    #[arg(long, value_name = "A,B", value_parser = change::names)]
    users: Option<BTreeSet<String>>,
    /// Its instances are spot instances, which the provider may take back
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    spot: Option<bool>,
    /// Its instances see the users' folders, so they can run jobs that are not staged
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    shared_folders: Option<bool>,
    /// Run as root on a new instance before its agent, or `none`
    #[arg(long, value_name = "CMD")]
    setup: Option<Limit<String>>,
    /// By which instances reach the server [default: as in `dandori node token`]
    #[arg(long, value_name = "URL")]
    url: Option<Limit<String>>,
    #[command(flatten)]
    format: Format,

    /// The most instances at once
    #[arg(long, value_name = "N", help_heading = NEEDED)]
    max_instances: Option<u32>,
    /// The most money in a calendar month
    #[arg(long, value_name = "MONEY", value_parser = money, help_heading = NEEDED)]
    max_spend: Option<f64>,
    /// Of one instance for an hour
    #[arg(long, value_name = "MONEY", value_parser = money, help_heading = NEEDED)]
    price: Option<f64>,
    /// The cores of an instance
    #[arg(long, value_name = "N", value_parser = parse::cpus, help_heading = NEEDED)]
    cpus: Option<u32>,
    /// Its memory
    #[arg(long, value_name = "SIZE", value_parser = parse::memory, help_heading = NEEDED)]
    memory: Option<Size>,

    /// Such as eu-west-1
    #[arg(long, value_name = "NAME", help_heading = EC2)]
    region: Option<Limit<String>>,
    /// A file on the server with aws_access_key_id and aws_secret_access_key
    #[arg(long, value_name = "FILE", help_heading = EC2)]
    keys_file: Option<Limit<PathBuf>>,
    /// A Linux image with cloud-init
    #[arg(long, value_name = "AMI", help_heading = EC2)]
    image: Option<Limit<String>>,
    /// Such as c7i.2xlarge
    #[arg(long, value_name = "TYPE", help_heading = EC2)]
    instance_type: Option<Limit<String>>,
    /// The name or id of a launch template, for disks, roles and all else
    #[arg(long, value_name = "NAME", help_heading = EC2)]
    launch_template: Option<Limit<String>>,
    /// [default: the account's default]
    #[arg(long, value_name = "ID", help_heading = EC2)]
    subnet: Option<Limit<String>>,
    /// Their ids. No port needs to be open
    #[arg(long, value_name = "A,B", value_parser = change::names, help_heading = EC2)]
    security_groups: Option<BTreeSet<String>>,
    /// For logging in by ssh
    #[arg(long, value_name = "NAME", help_heading = EC2)]
    key_pair: Option<Limit<String>>,
    /// Of a service that speaks EC2's API [default: AWS's, for the region]
    #[arg(long, value_name = "URL", help_heading = EC2)]
    endpoint: Option<Limit<String>>,

    /// Makes an instance named $DANDORI_INSTANCE that runs the file $DANDORI_START_SCRIPT
    #[arg(long, value_name = "CMD", help_heading = COMMANDS)]
    create_command: Option<Limit<String>>,
    /// Destroys $DANDORI_INSTANCE, and succeeds if there is none
    #[arg(long, value_name = "CMD", help_heading = COMMANDS)]
    destroy_command: Option<Limit<String>>,
    /// Prints the names of the instances that exist, so that lost and stray ones are noticed
    #[arg(long, value_name = "CMD", help_heading = COMMANDS)]
    list_command: Option<Limit<String>>,
}

/// A comma could be a decimal point or part of a thousand, so it is refused.
fn money(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_matches(['$', '€', '£', '¥']).parse().ok();
    amount
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("give a number with no comma, such as 0.35 or 1500")
}

fn worth(text: &str) -> Result<Limit<f64>, &'static str> {
    if text.trim().eq_ignore_ascii_case("none") { Ok(Limit::None) } else { money(text).map(Limit::To) }
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::List(format) => list(format),
            Self::Set(flags) => set(*flags),
            Self::Remove(remove) => remove.execute(Kind::Pool),
        }
    }
}

fn set(flags: Set) -> Result<()> {
    let keys_file = match flags.keys_file {
        Some(Limit::To(path)) => Some(Some(std::path::absolute(path)?.to_string_lossy().into_owned())),
        other => other.map(|_| None),
    };
    let pool: Pool = Change::default()
        .field("max_instances", flags.max_instances)
        .field("max_spend", flags.max_spend)
        .field("price", flags.price)
        .field("cpus", flags.cpus)
        .field("memory", flags.memory)
        .field("gpus", flags.gpus)
        .labels(flags.label)
        .field("users", flags.users)
        .limit("worth", flags.worth)
        .field("idle", flags.idle)
        .field("boot_time", flags.boot_time)
        .field("shared_folders", flags.shared_folders)
        .field("spot", flags.spot)
        .limit("setup", flags.setup)
        .limit("url", flags.url)
        .limit("create_command", flags.create_command)
        .limit("destroy_command", flags.destroy_command)
        .limit("list_command", flags.list_command)
        .limit("region", flags.region)
        .field("keys_file", keys_file)
        .limit("endpoint", flags.endpoint)
        .limit("image", flags.image)
        .limit("instance_type", flags.instance_type)
        .limit("launch_template", flags.launch_template)
        .limit("subnet", flags.subnet)
        .field("security_groups", flags.security_groups)
        .limit("key_pair", flags.key_pair)
        .send(Kind::Pool, &flags.name)?;
    if flags.format.json {
        return output::print_json(&pool);
    }
    let (instances, cap) =
        (counted(pool.max_instances.unwrap_or(0), "instance"), pool.max_spend.unwrap_or_default());
    let jobs = if pool.shared_folders { "" } else { " It takes only staged jobs." };
    say!("The pool {} may have {instances}, and spend {cap} a month.{jobs}", pool.name)
}

fn list(format: Format) -> Result<()> {
    let pools = Connection::open()?.client()?.pools()?;
    if format.json {
        return output::print_json(&pools);
    }
    if pools.is_empty() {
        note!("There are no pools. `dandori help pool set` tells how to make one.");
        return Ok(());
    }
    print(&pools)
}

pub fn print(pools: &[PoolStatus]) -> Result<()> {
    let mut table = Table::with_header(&["POOL", "INSTANCES", "EACH", "PRICE", "SPENT", "BOOT", "NOTE"]);
    for PoolStatus { pool, instances, spent, expected_boot, reason, .. } in pools {
        table.row([
            words::safe(&pool.name),
            out_of((*instances).into(), pool.max_instances),
            format!("{}, {}", counted(pool.cpus.unwrap_or(0), "core"), pool.memory.unwrap_or_default()),
            format!("{}/h", pool.price.unwrap_or_default()),
            format!("{spent:.2}/{}", pool.max_spend.unwrap_or_default()),
            expected_boot.rounded().to_string(),
            words::safe(reason.as_deref().unwrap_or_default()),
        ]);
    }
    table.print()
}

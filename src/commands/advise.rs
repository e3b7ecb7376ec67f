//! `advise`.

use anyhow::{Result, bail};
use clap::Args;
use console::style;
use dandori_model::advice::{Advice, AdviceRequest, AdvisedOption, Aim, JobPattern, Preference};
use dandori_model::{Invalid, counted};

use crate::BadUsage;
use crate::connection::Connection;
use crate::output::{self, Format, Table, dialogue, note, say, words};
use crate::submission::JobFlags;
use crate::submission::prefer::{self, PreferFlags};

#[derive(Args)]
#[command(mut_arg("words", |words| words.required(false).required_unless_present(clap::builder::Resettable::Reset)))]
pub struct Advise {
    #[command(flatten)]
    format: Format,
    /// Print the option of --choose as lines for a script
    #[arg(long, conflicts_with = "json")]
    sbatch: bool,
    /// List the patterns that can be given a weight
    #[arg(long, conflicts_with_all = ["sbatch", "prefer"])]
    patterns: bool,
    #[command(flatten)]
    job: JobFlags,
}

pub fn advise(Advise { format, sbatch, patterns: only_lists, mut job }: Advise) -> Result<()> {
    let PreferFlags { prefer, choose } = std::mem::take(&mut job.prefer);
    let client = Connection::open()?.client()?;
    let patterns = client.patterns()?;
    if only_lists {
        return list(&patterns, format);
    }
    let prefer = prefer.map_or_else(|| ask(&patterns), Ok)?;
    prefer::check(&prefer, &patterns)?;
    let without_history = !job.has_command();
    let job = job.or_command(vec!["true".into()]).into_submission_with(Connection::open)?;
    let mut advice =
        client.advise(&AdviceRequest { prefer: prefer.clone(), job: Some(job), without_history })?;
    let chosen = choose.or(sbatch.then_some(Aim::usual()));
    advice.options.retain(|option| chosen.is_none_or(|aim| aim == option.name));
    if format.json {
        return output::print_json(&advice);
    }
    advice.notes.iter().for_each(|note| output::warn(words::safe(note)));
    if sbatch {
        return advice.options.iter().flat_map(|option| &option.sbatch).try_for_each(|line| say!("{line}"));
    }
    print(&advice)?;
    match advice.runs {
        0 if without_history => note!("Add -- COMMAND, and its past runs will size the request."),
        0 => note!("The command has too few past runs, so memory and time follow from your wishes alone."),
        runs => note!("Sized by {} of the command.", counted(runs, "past run")),
    }
    note!("Paste the flags, or use: dandori submit --prefer {prefer} [--choose OPTION] -- COMMAND");
    Ok(())
}

fn list(patterns: &[JobPattern], format: Format) -> Result<()> {
    if format.json {
        return output::print_json(&patterns);
    }
    let mut table = Table::with_header(&["PATTERN", "MODEL", "KIND OF JOB"]);
    for JobPattern { name, about, is_own } in patterns {
        table.row([words::safe(name), if *is_own { "site" } else { "published" }.into(), words::safe(about)]);
    }
    table.print()
}

fn ask(patterns: &[JobPattern]) -> Result<Preference> {
    if !dialogue::is_possible() {
        let names = Vec::from_iter(patterns.iter().map(|pattern| pattern.name.as_str())).join(", ");
        bail!(BadUsage(format!("give weights, like --prefer gpu=5,compute=2; the patterns are {names}")));
    }
    note!("How much is your job like each of these, from 0 to 5? Enter is 0.");
    let mut weights = Vec::new();
    for JobPattern { name, about, .. } in patterns {
        let weight = dialogue::choose(&words::safe(&format!("  {about} ({name}):")), &[0, 1, 2, 3, 4, 5])?;
        weights.extend(weight.filter(|&weight| weight > 0).map(|weight| format!("{name}={weight}")));
    }
    let text = if weights.is_empty() { "0".into() } else { weights.join(",") };
    Ok(text.parse().map_err(|Invalid(why)| BadUsage(why))?)
}

/// Options that ask for the same are shown as one.
fn print(Advice { options, currency, .. }: &Advice) -> Result<()> {
    for (place, option) in options.iter().enumerate() {
        let is_same = |other: &&AdvisedOption| other.flags == option.flags;
        if options[..place].iter().any(|other| is_same(&other)) {
            continue;
        }
        let names = Vec::from_iter(options.iter().filter(is_same).map(|it| it.name.as_str())).join(", ");
        say!("{}{}", if place > 0 { "\n" } else { "" }, style(names).bold())?;
        let bound = if option.is_bound { "at most" } else { "about" };
        let flags = option.flags.iter().map(|word| words::quoted(&word.as_str().into()));
        let mut table = Table::default();
        table.field("  Flags", Vec::from_iter(flags).join(" "));
        let start = option.expected_start.map(|start| words::relative(start.max(words::now())));
        table.field("  Starts", start.unwrap_or_else(|| "later; when is not known".into()));
        let end = option.expected_end.map(words::moment);
        table.field_if(
            "  Ends",
            end.map(|end| format!("{} {end}", if option.is_bound { "by" } else { "about" })),
        );
        let unit = words::safe(currency.as_deref().unwrap_or_default());
        let money = option.cost.map(|cost| format!("{cost:.2} {unit}").trim_end().to_owned() + ", for ");
        let cost = |hours: f64| format!("{bound} {}{hours:.2} core-hours", money.unwrap_or_default());
        table.field_if("  Costs", option.core_hours.map(cost));
        table.field("  Why", words::safe(&option.why));
        table.print()?;
    }
    Ok(())
}

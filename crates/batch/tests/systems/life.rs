//! What must hold on every system.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use dandori_batch::Allocation;
use dandori_model::{OsText, Size, Span};

use super::*;

/// This is also the program of a job.
#[test]
fn an_allocation_is_known_only_inside_one() {
    let Some(id) = std::env::var_os("ID_IS_IN") else {
        return assert!(Allocation::current().unwrap_err().0.contains("not a job that a bridge submitted"));
    };
    let allocation = Allocation::current().unwrap();
    assert_eq!(allocation.id.as_str(), std::env::var(&id).unwrap());
    assert!(allocation.is_inherited(&id));
    let left = allocation.ends.unwrap() - Moment::from(SystemTime::now());
    assert!((Span::seconds(3000)..=Span::seconds(3600)).contains(&left), "{left}");
    println!("slots {:?}", allocation.hosts.iter().map(|host| host.slots).collect::<Vec<_>>());
}

/// `cancelled` is how a running job ends when it is cancelled and exits with status 7 at the notice.
pub fn check(mut site: Site, id_variable: &str, cancelled: End) {
    // Each would leak, or change what is submitted or listed.
    let strays = [
        "DANDORI_TOKEN",
        "SBATCH_PARTITION",
        "SQUEUE_PARTITION",
        "SACCT_FORMAT",
        "SLURM_JOB_ID",
        "SGE_LONG_JOB_NAMES",
    ];
    for name in strays {
        site.set(name, "stray");
    }
    let batch = site.open();
    let cluster = batch.describe().unwrap();
    assert!(cluster.machines[0].cpus == 64 && cluster.machines[0].memory > Size::mib(1000), "{cluster:?}");

    let awkward = b"a b'\"$HOME`id`%j\\:,\r\n#SBATCH -p none\n#$ -q none\n#PBS -q none\n\xff\n";
    let folder = site.folder.path().join(OsStr::from_bytes(awkward));
    fs::create_dir(&folder).unwrap();
    let mut text =
        site.order(r#"printf '%s|' "$0" "$1" "$V" "$PWD" >said; env >&2; exit 3"#, Needs::default());
    text.command.extend([OsText(awkward.into()), "".into()]);
    text.variables.push(("V".into(), OsText(awkward.into())));
    (text.name, text.directory, text.log) = ("1 a/b:c@\n*".into(), folder.clone(), folder.join("log %j"));

    let needs =
        Needs { cpus: 3, time: Some(Span::seconds(3600)), memory: Some(Size::mib(300)), ..Needs::default() };
    let mut inside = site.order(r#"exec "$0" --nocapture an_allocation_is_known_only_inside_one"#, needs);
    inside.command.push(std::env::current_exe().unwrap().into());
    inside.variables.push(("ID_IS_IN".into(), id_variable.into()));

    let long =
        site.order("trap 'echo noticed; exit 7' TERM USR2; echo ready; sleep 600 & wait", Needs::default());
    let [text_id, inside_id, long_id] = [&text, &inside, &long].map(|order| accepted(&batch, order));

    assert_eq!(site.end(&batch, &text_id), End::Exited(3), "{}", log(&text));
    let expected = [awkward, &b"||"[..], awkward, b"|", folder.as_os_str().as_bytes(), b"|"].concat();
    assert_eq!(OsText(fs::read(folder.join("said")).unwrap()), OsText(expected));
    assert!(log(&text).contains("\nHOME=") && !log(&text).contains("stray"), "{}", log(&text));
    assert_eq!(site.end(&batch, &inside_id), End::Exited(0), "{}", log(&inside));
    assert!(log(&inside).contains("slots [3]"), "{}", log(&inside));

    // As after a restart.
    await_log(&long, "ready");
    let batch = site.open();
    let tags = [text.tag.clone(), long.tag.clone(), Tag::new("never-submitted").unwrap()];
    let mut found: Vec<_> =
        batch.find(&tags, site.since).unwrap().into_iter().map(|job| (job.id, job.state)).collect();
    found.sort_by_key(|(id, _)| *id == long_id);
    assert_eq!(found, [(text_id.clone(), State::Ended(End::Exited(3))), (long_id.clone(), State::Running)]);
    assert!(batch.list().unwrap().iter().any(|job| job.id == long_id && job.tag == long.tag));

    let unknown = Id::new("999999").unwrap();
    assert_eq!(batch.inquest(std::slice::from_ref(&unknown), site.since)[&unknown], Finding::Forgotten);
    batch.cancel(&[unknown, text_id, long_id.clone()]).unwrap();
    assert_eq!(site.end(&batch, &long_id), cancelled);
    assert!(log(&long).contains("noticed"), "{}", log(&long));

    site.settings.queue = Some("nowhere".into());
    let error = Batch::open(site.settings).and_then(|batch| batch.describe()).unwrap_err();
    assert!(error.0.contains("nowhere"), "{error}");
}

/// A controller that went away after the start says nothing of any job.
pub fn check_outage(site: &Site, batch: &Batch) {
    let (order, id) = (site.order("true", Needs::default()), Id::new("1").unwrap());
    let outcome = batch.submit(&order);
    assert!(matches!(outcome, Submitted::Busy(_)), "{outcome:?}");
    assert!(
        batch.find(&[order.tag], site.since).is_err() && batch.cancel(std::slice::from_ref(&id)).is_err()
    );
    assert!(matches!(batch.inquest(std::slice::from_ref(&id), site.since)[&id], Finding::CannotTell(_)));
}

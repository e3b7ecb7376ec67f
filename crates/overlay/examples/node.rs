//! One node without an agent or a server, for trying networks by hand: `node FOLDER NAME IP STEP_MS SECONDS`.
//!
//! Nodes that share the folder introduce themselves through it. Each prints its findings as they change.

use std::error::Error;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use dandori_model::net::{Attributes, OverlayKey, Roster};
use dandori_overlay::{Config, Overlay};

fn main() -> Result<(), Box<dyn Error>> {
    let [folder, name, ip, step, seconds] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: node FOLDER NAME IP STEP_MS SECONDS".into());
    };
    let (folder, started) = (PathBuf::from(folder), Instant::now());
    let config =
        Config { step: Duration::from_millis(step.parse()?), ..Config::new(folder.join(name), ip.parse()?) };
    let overlay =
        Overlay::start(config, Attributes { name: name.clone(), ..Attributes::default() }, move |it| {
            println!("{}", serde_json::json!({ "seconds": started.elapsed().as_secs_f32(), "findings": it }));
        })?;
    fs::write(folder.join(name).join("contact"), serde_json::to_vec(overlay.contact())?)?;
    for _ in 0..seconds.parse::<u32>()? {
        let peers = fs::read_dir(&folder)?.flatten().filter_map(|it| {
            let contact = serde_json::from_slice(&fs::read(it.path().join("contact")).ok()?).ok()?;
            Some((it.file_name().into_string().ok()?, contact))
        });
        overlay.set_roster(Roster { key: OverlayKey([0; 32]), peers: peers.collect() })?;
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

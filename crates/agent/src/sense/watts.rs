//! What the machine draws: by its owner's command, or else by its ACPI power meter.

use std::fs;
use std::path::{Path, PathBuf};

use dandori_model::Span;
use dandori_model::power::Watts;

use super::command::SiteCommand;

/// A smaller change is not told to the server.
const NOTICEABLE: f32 = 0.05;

enum Source {
    Command(SiteCommand),
    /// In microwatts.
    File(PathBuf),
}

pub struct Wattmeter {
    source: Source,
    told: Option<f32>,
    has_warned: bool,
}

fn power_meter(monitors: &Path) -> Option<PathBuf> {
    let folders = fs::read_dir(monitors).ok()?.flatten().flat_map(|it| [it.path(), it.path().join("device")]);
    let is_meter =
        |folder: &PathBuf| fs::read_to_string(folder.join("name")).is_ok_and(|it| it.trim() == "power_meter");
    folders.filter(is_meter).map(|folder| folder.join("power1_average")).find(|file| file.exists())
}

/// The first number of a line such as `Instantaneous power reading: 182 Watts`.
fn number(line: &str) -> Option<f32> {
    let words =
        line.split([' ', '\t', ':', '=']).map(|word| word.trim_end_matches(['W', 'w']).replace(',', "."));
    words.filter_map(|word| word.parse().ok()).next().filter(|watts| (0.0..=Watts::MOST).contains(watts))
}

impl Wattmeter {
    pub fn new(command: Option<String>) -> Option<Self> {
        let command = command.map(|text| Source::Command(SiteCommand::new(text, Span::seconds(10))));
        let source = command.or_else(|| power_meter(Path::new("/sys/class/hwmon")).map(Source::File))?;
        Some(Self { source, told: None, has_warned: false })
    }

    pub fn look(&mut self) -> Option<f32> {
        let watts = match &mut self.source {
            Source::File(path) => {
                fs::read_to_string(path).ok().and_then(|it| it.trim().parse::<f32>().ok()).map(|it| it / 1e6)
            }
            Source::Command(command) => {
                let answer = command
                    .ask()
                    .and_then(|line| line.as_deref().and_then(number).ok_or("prints no watts".into()));
                if let Err(failure) = &answer
                    && !std::mem::replace(&mut self.has_warned, true)
                {
                    log::warn!("the watts command {failure}");
                }
                answer.ok()
            }
        };
        let watts = watts.filter(|&watts| watts > 0.0);
        if watts.zip(self.told).is_none_or(|(watts, told)| (watts - told).abs() >= told * NOTICEABLE) {
            self.told = watts;
        }
        self.told
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watts_are_found_in_a_line_as_meters_print_it() {
        let mut dice = fastrand::Rng::with_seed(1);
        for watts in std::iter::repeat_with(|| f32::from(dice.u16(1..)) / 4.0).take(100) {
            let comma = watts.to_string().replace('.', ",");
            for line in
                [format!("{watts}"), format!("PSU1 reading:  {watts} Watts"), format!("power={comma}W")]
            {
                assert_eq!(number(&line), Some(watts), "{line}");
            }
        }
        assert_eq!(["", "off", "-4", "NaN", "inf"].map(number), [None; 5]);
    }

    #[test]
    fn the_machines_own_meter_is_told_from_other_monitors() {
        let monitors = tempfile::tempdir().unwrap();
        for (folder, name) in [("hwmon0", "amdgpu\n"), ("hwmon1/device", "power_meter\n")] {
            fs::create_dir_all(monitors.path().join(folder)).unwrap();
            fs::write(monitors.path().join(folder).join("name"), name).unwrap();
            fs::write(monitors.path().join(folder).join("power1_average"), "182000000\n").unwrap();
        }
        let source = Source::File(power_meter(monitors.path()).unwrap());
        assert!(matches!(&source, Source::File(path) if path.ends_with("hwmon1/device/power1_average")));
        assert_eq!(Wattmeter { source, told: Some(170.0), has_warned: false }.look(), Some(182.0));
    }
}

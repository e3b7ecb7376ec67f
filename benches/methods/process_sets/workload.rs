//! A workstation's owner, who does one of a few chores and then pauses, at random.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, iter, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

const CHORES: [&str; 4] = [
    "cc -O2 -o unit-tests tests.c && ./unit-tests",
    "curl -sf --noproxy '*' -o download \"$URL\" && xz -T1 -c download",
    "sort --parallel=1 words | gzip -9",
    // As quiet as the download, but no load follows.
    "timeout 1 tail -f tests.c; true",
];

pub struct Workload {
    folder: TempDir,
    url: String,
}

impl Workload {
    pub fn prepare() -> Result<Self> {
        let (folder, mut random) = (tempfile::tempdir()?, Rng::with_seed(1));
        let letter = || if random.u8(..9) == 0 { b'\n' } else { random.u8(b'a'..=b'p') };
        let words: Vec<u8> = iter::repeat_with(letter).take(2 << 20).collect();
        fs::write(folder.path().join("words"), &words)?;
        fs::write(folder.path().join("tests.c"), program())?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = format!("http://{}/", listener.local_addr()?);
        thread::spawn(move || listener.incoming().for_each(|it| _ = it.and_then(|it| trickle(it, &words))));
        Ok(Self { folder, url })
    }

    pub fn run_until(&self, end: Instant) -> Result<()> {
        let mut random = Rng::with_seed(1);
        while Instant::now() < end {
            let (chore, mut shell) = (CHORES[random.usize(..CHORES.len())], Command::new("sh"));
            shell.args(["-c", chore]).env("URL", &self.url).current_dir(&self.folder).stdout(Stdio::null());
            ensure!(shell.status().context("cannot start sh")?.success(), "this failed: {chore}");
            thread::sleep(Duration::from_millis(random.u64(1000..5000)));
        }
        Ok(())
    }
}

fn program() -> String {
    let function =
        |it| format!("unsigned f{it}(unsigned x) {{ while (x % 7) x = x * 69069 + {it} >> 1; return x; }}\n");
    let main =
        "int main(void) { volatile unsigned x = 1; for (int i = 0; i < 400000000; i++) x = x * 3 + 1; }\n";
    (0..150).map(function).chain([main.into()]).collect()
}

/// Answers a request in about a second, like a distant server.
fn trickle(mut client: TcpStream, body: &[u8]) -> io::Result<()> {
    let _request = client.read(&mut [0; 4096])?;
    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len())?;
    for piece in body.chunks(body.len() / 20) {
        thread::sleep(Duration::from_millis(50));
        client.write_all(piece)?;
    }
    Ok(())
}

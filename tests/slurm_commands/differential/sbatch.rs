//! `sbatch` and `scancel`.

use super::Pair;

/// Submits a held job, and prints these fields of it.
fn held(arguments: &str, format: &str) -> String {
    format!(
        "id=$(sbatch --parsable -H {arguments} 2>/dev/null) && squeue -h -j $id -o '{format}' && scancel $id"
    )
}

/// The exit status alone, since dandori's messages also name the fix.
fn status(line: &str) -> String {
    format!("{line} >/dev/null 2>&1; echo $?")
}

#[test]
#[ignore = "needs tests/rigs/with-slurm"]
fn options_and_directives_are_read_alike() {
    let pair = Pair::new();
    for time in ["5", "5:30", "48:00:00", "2-3", "2-3:04", "2-3:04:05", "90:90", "0", "UNLIMITED"] {
        pair.same(&held(&format!("-t {time} --wrap true"), "%l"));
    }
    for memory in ["100", "1500K", "4g", "512MB"] {
        pair.same(&held(&format!("--mem={memory} --wrap true"), "%m"));
    }
    for array in ["0-3", "1,3,3,5", "0-20:10%2", "[4-6]"] {
        pair.same(&held(&format!("-a '{array}' --wrap true"), "%K"));
    }
    pair.run(
        "cat >job.sh <<'END'\n#!/bin/sh\n\n#SBATCH -J 'a $USER' -t\n#SBATCH 7 --cpus-per-t 2 # -t 9\n  #SBATCH -t 11\n\
         #SBATCH--comment=x#y\ntrue\n#SBATCH -t 13\nEND
         printf 'true\\n' >bare; printf '#!/bin/sh\\r\\n' >crlf; : >empty; printf '#!/bin/sh\\n#SBATCH stray\\n' >stray",
    );
    pair.same(&held("job.sh", "%j|%l|%C|%k"));
    pair.same(&held("-t 3 job.sh -t 4", "%l"));
    pair.same(&format!("export SBATCH_TIMELIMIT=20; {}", held("job.sh", "%l")));
    pair.same("sbatch -H -J said --wrap true; sbatch -HQ -J said --wrap true; scancel -n said");
    for arguments in [
        "bare",
        "crlf",
        "empty",
        "stray",
        "missing",
        "--bogus --wrap true",
        "-t 1h --wrap true",
        "--mem 1.5G --wrap true",
        "--mem 1G --mem-per-cpu 1G --wrap true",
        "--mem 1T --wrap true",
        "-a 5-1 --wrap true",
        "-p none --wrap true",
        "-L none --wrap true",
        "-w none --wrap true",
        "-d bogus:1 --wrap true",
        "--wrap true job.sh",
    ] {
        pair.same(&status(&format!("sbatch {arguments}")));
    }
    for arguments in ["-c 99", "-N 2", "-D /no/such -H"] {
        let line = status(&format!("sbatch -J odd {arguments} --wrap true"));
        let expected = if arguments.ends_with("-H") { "0" } else { "1" };
        pair.differs(&format!("{line}; scancel -n odd"), "0", expected);
    }
    pair.differs(&format!("{}; scancel -n far", status("sbatch -J far -H -a 1001 --wrap true")), "1", "0");
}

#[test]
#[ignore = "needs tests/rigs/with-slurm"]
fn jobs_see_the_same_variables_files_and_signals() {
    let pair = Pair::new();
    let names = "JOB_?ID|JOB_(NAME|USER|PARTITION|NODELIST|NUM_NODES|CPUS_PER_NODE)|SUBMIT_DIR|NODELIST|NNODES|\
        CPUS_(ON_NODE|PER_TASK)|TASKS_PER_NODE|PROCID|LOCALID|NODEID|NTASKS|NPROCS|MEM_PER_NODE|ARRAY_.*";
    pair.run(&format!("printf '#!/bin/sh\\nenv | grep -E \"^SLURM_({names})=\" | sort\\n' >env.sh"));
    pair.same("sbatch -W -c 2 -n 1 --mem 100 -o out env.sh; cat out");
    pair.same("sbatch -W -a 2-6:4 --mem 10 -o out.%a env.sh; cat out.2");
    pair.same(
        "mkdir names; sbatch -WQ -J n -D names -o '%x-%u-%s-%3t-%%-%q-%A' -e 'e\\%j' --wrap 'exit 3'
         echo $?; ls names",
    );
    pair.same(
        "echo old >log; sbatch -WQ -o log --open-mode append --wrap 'echo new; kill $$'; echo $?; cat log",
    );
    pair.differs("sbatch -WQ -o on-%N --wrap true; ls on-*", "on-localhost", "on-node1");

    let traps = "trap \"echo USR1\" USR1; echo ready; while :; do sleep 0.1; done";
    pair.submit("loop", &format!("-o heard --wrap '{traps}'"));
    pair.until("grep -q ready heard");
    pair.same("scancel -b -s SIGUSR1 $loop; echo $?");
    pair.until("grep -q USR1 heard");
    pair.same("scancel $loop 999; echo $?");
    pair.until("squeue -h -t CA -j $loop | grep -q .");
    for arguments in
        ["$loop", "", "x", "-s USR1 999", "-s NONE $loop", "-t bogus", "-u nosuchuser", "--bogus"]
    {
        pair.same(&status(&format!("scancel {arguments}")));
    }
}

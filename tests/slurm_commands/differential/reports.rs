//! `squeue`, `sacct`, `sinfo` and `scontrol`.

use super::Pair;

/// Times that pass are made to read alike.
const UNTIMED: &str = r"sed -E 's/ [0-9]:[0-9]{2} / 0:00 /; s/RunTime=[0-9:]+/RunTime=/'";

#[test]
#[ignore = "it needs Slurm with accounting; run it under tests/rigs/with-slurm"]
fn reports_read_as_slurms_do() {
    let pair = Pair::new();
    pair.submit("ok", "-t 5 --mem 100 --wrap true");
    pair.submit("bad", "-t 5 --mem 1536 --comment 'a note' --wrap 'exit 3'");
    pair.submit("killed", "-t 5 --mem 100 --wrap 'kill -9 $$'");
    pair.submit("a_long_runner", "-t 1-2:03:04 --mem 2G --wrap 'sleep 600'");
    pair.submit("stopped", "-t 5 --mem 100 --wrap 'exec sleep 600'");
    pair.submit("array", "-t 5 --mem 10 -a 0-5%1 --wrap 'sleep 600'");
    pair.submit("after", "-t 5 --mem 100 -d afterok:$a_long_runner --wrap true");
    pair.submit("begin", "-t 90 --mem 100 --begin now+1hour --wrap true");
    pair.submit("held", "-H -t 5 -n 2 --mem-per-cpu 300 --wrap true");
    pair.submit("many", "-H -t 5 --mem 10 -a 1,3,5-9,20-30:2 --wrap true");
    pair.submit("steps", "-H -t 5 --mem 10 -a 0-40:4 --wrap true");
    pair.until("[ $(squeue -h -t R -j $a_long_runner,$stopped,$array | wc -l) = 3 ]");
    pair.until("sacct -n -j $stopped | grep -q batch && scancel $stopped");
    pair.until("[ $(sacct -n -j $ok,$bad,$killed,$stopped | grep -c -E 'COMPL|FAIL|CANC') = 8 ]");
    pair.until("[ $(sacct -n -j $a_long_runner,$array,$held | wc -l) = 6 ]");
    pair.until("squeue -h -j $array -o %r | grep -q Limit && squeue -h -j $stopped -t CA | grep -q .");
    squeue(&pair);
    sacct(&pair);
    sinfo(&pair);
    scontrol(&pair);
}

fn squeue(pair: &Pair) {
    let some = "-j $a_long_runner,$array,$after,$begin,$held";
    for line in [
        &*format!("squeue {some} | {UNTIMED}"),
        &format!("squeue -l {some} | tail -n +2 | {UNTIMED}"),
        &format!("squeue -r {some} -t pd -S i"),
        &format!("squeue -t all -j $ok,$bad,$killed,$stopped -S i | {UNTIMED}"),
        &format!("squeue {some} -S -t,j -o '%.9i|%5j|%.3T|%10u%t x%y %a %C %D %m %l %r %K %F %E %B %N'"),
        "squeue --noheader --format='%i %t' --job $held,$after",
        "squeue --format='%i|%T' --states=all --noheader --name bad -j $ok,$bad",
        "squeue --noheader -o '%i %t' -t all -p main -u root -j $ok",
        "squeue -h -j $steps -o '%100i|'",
        "squeue -j ${array}_3; squeue -j ${array}_3,${array}_4 -o %K | cut -d % -f 1",
        "squeue -j $after -O jobid,name:3,state:.12,partition:,username:0y,workdir:0,stdout:0,numtasks,qos",
        "squeue -t all -j $bad,$held -S i -O comment,exit_code,mincpus,numcpus,requeue,restartcnt,submittime,command",
        "squeue --start -j $begin,$held",
        "squeue -j $a_long_runner -w node1 --me -A root -o '%j %e %S %U %G %g'",
        "SQUEUE_FORMAT='%j %T' squeue -j $held; SQUEUE_FORMAT=%j squeue -l -j $held | tail -n +2",
        "squeue -o %all -j $held | head -1",
        "squeue -j $ok; squeue -j 999,998; squeue -u nobody; squeue -p none",
        "squeue -u nosuchuser",
        "squeue -j 999",
        "squeue -j x",
        "squeue -t bogus",
        "squeue -w nonode",
        "squeue --bogus",
        "squeue -o",
    ] {
        pair.same(line);
    }
    let (cut, whole) = ("#many_[1,3,5-9,20,22,24,26,28,3", "#many_[1,3,5-9,20,22,24,26,28,30]");
    pair.differs("squeue -h -j $many -o %100i", cut, whole);
    let invalid = "! squeue: error: Invalid job format specification: bogus";
    pair.differs("squeue -h -j $held -O bogus", invalid, &format!("{invalid}\n[exit 1]"));
    let refusal =
        "! squeue: error: --steps is not supported: dandori keeps no list of a job's steps\n[exit 1]";
    pair.differs("squeue -h -s -j $a_long_runner -o %i", "#a_lo.batch", refusal);
}

fn sacct(pair: &Pair) {
    for line in [
        "sacct -j $ok,$bad,$killed,$a_long_runner",
        "sacct -o JobID,State,NodeList --parsable2 -j $ok -j $bad -j $held",
        "sacct -P -o JobID,State,NodeList -j $array",
        "sacct -X --noheader --format=jobid,state%20 --job $ok,$held",
        "sacct -X -P --clusters all --noheader --format=JobIdRaw,State --starttime now-2days --endtime now --name killed -j $killed,$ok",
        "sacct -j $bad.0 --format=Reason --noheader; sacct -j $bad.batch; sacct -j $bad -n -X -o nodelist%-256",
        "sacct -X -p -j $bad,$held -o jobname,user,uid,group,submit,start,end,timelimit,timelimitraw,reqmem,reqtres",
        "sacct -P -j $bad,$held -o ncpus,nnodes,ntasks,reqcpus,allocnodes,reason,workdir,qos,submitline,eligible",
        "sacct -b -j $ok; sacct -j $ok -P --delimiter=, -o job,sub,n,alloc",
        "sacct -j $a_long_runner -o jobid%-8,jobname%5,state%3,nodelist%-12,timelimit",
        "for how in --units=M --units=G --noconvert; do sacct -Xn -j $ok,$a_long_runner $how -o reqmem,reqtres%50; done",
        "sacct -n -P -j $stopped.batch -o state,exitcode; sacct -X -n -j $stopped -o exitcode",
        "sacct -X -s R -j $ok,$a_long_runner -S now; sacct -X -s CD,F -S now-1hour -E now -j $ok,$bad,$held",
        "sacct -X -s CD --name a_long_runner; sacct -X -S now-1hour -E now-30minutes",
        "sacct -l -j 999; sacct -j 999",
        "sacct -nu root -o Account%256 '|' tail -1 2>&1 | head -1",
        "sacct -j x",
        "sacct -o bogus",
        "sacct -s bogus",
        "sacct -S bogus",
        "sacct -u nosuchuser",
        "sacct stray",
        "sacctmgr -n -s list user root format=account%256; sshare -U --format Account%256 --noheader",
    ] {
        pair.same(line);
    }
    pair.differs("sacct -XnP -j $stopped -o state", "CANCELLED by 0", "CANCELLED");
    // Slurm leaves out a job that has never been free to start.
    pair.differs("sacct -XnP --name many -o state", "", "PENDING");
    let warning = "! sacct: warning: UserCPU is not recorded by dandori, and is left empty";
    pair.differs("sacct -XnP -j $held -o usercpu", "00:00:00", warning);
}

fn sinfo(pair: &Pair) {
    // Other tests' jobs may fill Slurm's node, and `main` is not dandori's default partition.
    let plain = r"sed -E 's/main\*/main /; s/ +main +/ main /; s/ +(alloc|mix)(ated|ed)? +/ busy /'";
    for line in [
        &*format!("sinfo -p main | {plain}; sinfo -s -p main | {plain}; sinfo -N -p main | {plain}"),
        &format!("sinfo -l -p main | tail -n +2 | {plain}"),
        "sinfo -p main -o '%R|%.6a|%c|%m|%l|%D|%F|%G|%z|%N|%E'",
        "sinfo -h -p main -O partitionname,cpus:5,memory:.8,nodeaiot,time,gres",
        &format!("sinfo -p main -t idle | {plain}; sinfo -p main -n nonode | {plain}"),
        "sinfo -p none; sinfo -R",
        "sinfo -t bogus 2>&1 | head -1",
        "SINFO_FORMAT='%R %D' sinfo -p main",
    ] {
        pair.same(line);
    }
}

fn scontrol(pair: &Pair) {
    // Slurm 22.05 has priorities of its own, and counts no memory where it does not enforce it.
    let shared =
        r"sed -E '/SuspendTime|AccrueTime/d; s/Priority=[0-9]+//; s/Sid=.*//; /TRES=/s/mem=[^,]*,//'";
    for line in [
        &*format!(
            "for job in $bad $a_long_runner $held; do scontrol show job $job; done | {shared} | {UNTIMED}"
        ),
        "scontrol -o show job $array | cut -d ' ' -f 2-5 | sort",
        "scontrol show partition main | sed 's/Default=[A-Z]*//'",
        "scontrol show node node1 | grep -o -E '(CPUTot|RealMemory|CfgTRES|Gres)=[^ ]*'",
        "scontrol show config | grep MinJobAge",
        "scontrol show hostnames 'n[01-03],b'; SLURM_NODELIST='a[9-10]' scontrol show hostname",
        "scontrol show hostlist n1,n3,n2,a; scontrol show hostlistsorted n10,n3,n2,a",
        "scontrol write batch_script $bad - | tail -1; scontrol write batch_script $held; tail -1 slurm-$held.sh",
        "scontrol update jobid=$held timelimit=1:30:00 name=renamed; squeue -j $held -o '%j %l'",
        "scontrol update job $a_long_runner TimeLimit+=10; squeue -j $a_long_runner -o %l",
        "scontrol update JobId=$many ArrayTaskThrottle=2; squeue -j $many -o %100K",
        "scontrol uhold $after; squeue -j $after -o '%t %r'",
        "scontrol show job 999",
        "scontrol show job x",
        "scontrol show node x",
        "scontrol show partition x",
        "scontrol show reservations",
        "scontrol bogus",
        "scontrol show bogus",
        "scontrol hold",
        "scontrol hold 999 2>&1 | head -1; scontrol release $ok 2>&1 | head -1",
        "scontrol suspend $held",
        "scontrol requeue $held",
        "scontrol requeue 999",
        "scontrol update jobid=$held bogus=5",
        "scontrol update jobid=$held timelimit=x",
        "scontrol update nodename=node1 state=drain",
        "scontrol update nodename=x state=drain reason=x",
    ] {
        pair.same(line);
    }
    // The new limit holds if the job is requeued.
    let finished = "! Job has already finished for job #ok##\n[exit 1]";
    pair.differs("scontrol update jobid=$ok timelimit=5", finished, "");
    let empty = "! scontrol: error: host list is empty";
    pair.differs("scontrol show hostnames", empty, &format!("{empty}\n[exit 1]"));
    let started = "! scontrol: error: job #a_lo has already started; `dandori suspend` pauses it\n[exit 1]";
    pair.differs("scontrol hold $a_long_runner", "", started);
}

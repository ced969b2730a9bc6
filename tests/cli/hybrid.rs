//! Hybrid CPUs. A made-up sysfs has two types of core whose event `ticks` is the kernel's own clock.

use serde_json::Value;

use crate::events::FAKE_PMU;
use crate::support::{Scratch, corpus, skip};

/// 30 ms in `steady` on the small core, and then 270 ms in `varied` on the large one.
const WORK: &str = "sh -c \"taskset -c $SMALL ./two_costs 30 0; taskset -c 0 ./two_costs 0 270\"";

struct Machine(Scratch);

impl Machine {
    fn new() -> Option<Self> {
        let scratch = Scratch::new();
        scratch.compile("two_costs.c", &[]);
        scratch.run(FAKE_PMU, &["adl", "sysfs", scratch.path("sys").to_str().unwrap()]).success();
        let machine = Self(scratch);
        machine.run(
            "for pmu in sys/devices/cpu_*; do echo 1 >$pmu/type; echo event=1 >$pmu/events/ticks; done",
        );
        let probe =
            "test $SMALL != 0 && taskset -c 0 true && taskset -c $SMALL true && echo two; true";
        if machine.run(probe).is_empty() {
            return skip("a second CPU");
        }
        Some(machine)
    }

    fn run(&self, line: &str) -> String {
        let setting = "export SYSFS_PATH=$PWD/sys SMALL=$(cat sys/devices/cpu_atom/cpus)";
        self.0.shell(&format!("{setting}; {line}")).success()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(line)).unwrap()
    }
}

/// The milliseconds of folded stacks that end in `function`.
fn milliseconds(folded: &str, function: &str) -> u64 {
    let lines = folded.lines().filter_map(|line| line.rsplit_once(' '));
    let lines = lines.filter(|(stack, _)| stack.ends_with(function));
    lines.map(|(_, count)| count.parse::<u64>().unwrap()).sum::<u64>() / 1_000_000
}

#[test]
fn the_types_of_core_are_one_profile_and_can_be_chosen() {
    let Some(machine) = Machine::new() else { return };
    machine
        .run(&format!("$TISON record -g -e ticks -- {WORK} && $TISON merge perf.data -o merged"));
    for line in ["$TISON collapse", "$TISON collapse merged", "$TISON script | $TISON collapse"] {
        let folded = machine.run(line);
        assert!(milliseconds(&folded, "steady") > 10, "{line}: {folded}");
        assert!(milliseconds(&folded, "varied") > 150, "{line}: {folded}");
    }
    for line in [
        "$TISON collapse --core-type cpu_atom",
        "$TISON collapse merged --event-filter cpu_atom/ticks/",
        "$TISON script --core-type cpu_atom | $TISON collapse",
        "$TISON script | $TISON collapse --event-filter cpu_atom",
    ] {
        let folded = machine.run(line);
        // `varied` runs for a moment on the small core too.
        assert!(
            folded.contains("steady") && milliseconds(&folded, "varied") < 10,
            "{line}: {folded}"
        );
    }
    for view in [
        "flamegraph",
        "export --format speedscope",
        "report --threads",
        "report --ranks",
        "report --ranks -i merged",
        "report --callees main",
        "annotate --stdio",
        "diff perf.data perf.data",
    ] {
        let text = machine.run(&format!("$TISON {view} 2>&1"));
        assert!(text.contains("steady") && text.contains("varied"), "{view}: {text}");
        assert!(!text.contains("cpu_atom"), "{view}: {text}");
    }
    for input in ["perf.data", "merged"] {
        let tables = machine.run(&format!("$TISON report --stdio -g none -i {input}"));
        assert!(tables.contains("'cpu_atom/ticks/") && tables.contains("'cpu_core/ticks/"));
    }
    let error = machine.run("! $TISON collapse --core-type small 2>&1");
    assert!(error.contains("its types of core are cpu_atom, cpu_core"), "{error}");
}

#[test]
fn top_shows_both_types_of_core_in_one_table() {
    let Some(machine) = Machine::new() else { return };
    let text = machine.run(&format!("$TISON top --stdio -e ticks -- {WORK}"));
    assert!(text.contains("varied") && !text.contains("cpu_atom"), "{text}");
}

#[test]
fn a_cpu_of_one_type_can_be_recorded() {
    let Some(machine) = Machine::new() else { return };
    if !rustix::process::geteuid().is_root() {
        return skip("root, for -C,").unwrap_or_default();
    }
    let events = machine.run("$TISON record -e ticks -C 0 -- true && $TISON evlist");
    assert!(events.contains("cpu_core/ticks/") && !events.contains("cpu_atom"), "{events}");
    machine.run("! $TISON record -e cpu_atom/ticks/,cpu-clock -C 0 -- true");
}

#[test]
fn a_multiplexed_count_is_scaled_to_the_time_on_its_type_of_core() {
    let Some(machine) = Machine::new() else { return };
    machine.0.compile("half_a_counter.c", &["-shared", "-fPIC"]);
    let milliseconds = |cpus: &str| {
        let count = machine.json(&format!(
            "echo {cpus} >sys/devices/cpu_core/cpus
            LD_PRELOAD=./half_a_counter $TISON stat -j -e cpu_core/ticks/ --log-fd 1 -- \
                sh -c \"taskset -c $SMALL ./two_costs 200 0; taskset -c 0 ./two_costs 50 0\""
        ));
        count["counter-value"].as_str().unwrap().parse::<f64>().unwrap()
    };
    // The event has a counter only on CPU 0, which is first all of its type, and then a part.
    let on_one = milliseconds("0");
    assert!((50.0..150.0).contains(&on_one), "{on_one}");
    let on_both = milliseconds("0,$SMALL");
    assert!((240.0..400.0).contains(&on_both), "{on_both}");
}

#[test]
fn a_recording_by_perf_is_one_profile() {
    let Some(folder) = corpus("perf-data") else { return };
    let file = folder.join("perfparser-hybrid-zstd-dwarf-6.6.data");
    let scratch = Scratch::new();
    let sum = |line: &str| {
        let line = format!(
            "$TISON {line} -i {} | awk '{{ sum += $NF }} END {{ printf \"%.0f\", sum }}'",
            file.display()
        );
        scratch.shell(&line).success().parse::<u64>().unwrap()
    };
    let all = sum("script -F period");
    assert!(all > 0);
    assert_eq!(sum("collapse --event-filter cycles"), all);
    assert_eq!(sum("collapse --core-type cpu_core"), all);
}

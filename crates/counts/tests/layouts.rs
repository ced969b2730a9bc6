//! Worked counts in each layout.

use tison_counts::{Column, Count, Figure, Format, Printer, Run, Scope, Summary};
use tison_format::{Attr, AttrFlags};

const TEXT: Format = Format::Text { groups_digits: true };

fn column(name: &str, kind: u32, config: u64) -> Column {
    let attr = Attr { kind, config, ..Attr::default() };
    let unit = if attr.is_clock() { "msec" } else { "" }.into();
    Column { name: name.into(), unit, is_fractional: attr.is_clock(), cgroup: None, attr }
}

fn whole(value: f64) -> Count {
    Count::exact(value, 1000, 1000)
}

fn run(counts: Vec<(Column, Count)>) -> Run {
    let (columns, counts): (_, Vec<_>) = counts.into_iter().unzip();
    let mut run = Run { columns, seconds: 2.0, ..Run::default() };
    counts.into_iter().enumerate().for_each(|(index, count)| run.add(Scope::All, index, count));
    run
}

fn summary(runs: &[Run]) -> Summary {
    let mut summary = Summary::default();
    runs.iter().for_each(|run| summary.add(run));
    summary
}

fn print(summary: &Summary, format: Format) -> String {
    let mut out = Vec::new();
    Printer::new(&mut out, format).totals(summary, "'app'", &["A note.".into()]).unwrap();
    String::from_utf8(out).unwrap().lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn csv(summary: &Summary) -> String {
    print(summary, Format::Csv(",".into()))
}

#[test]
fn text_has_derived_columns_and_marks_what_was_scaled() {
    let summary = summary(&[run(vec![
        (column("task-clock", 1, 1), whole(1000.0)),
        (column("page-faults", 1, 2), whole(2500.0)),
        (column("cycles", 0, 0), Count::scaled(1.5e9, 1000, 500)),
        (column("instructions", 0, 1), whole(6e9)),
        (column("stalled-cycles-frontend", 0, 7), whole(6e8)),
        (column("branches", 0, 4), whole(8e8)),
        (column("branch-misses", 0, 5), whole(2e7)),
        (column("L1-dcache-loads", 3, 0), whole(400.0)),
        (column("L1-dcache-load-misses", 3, 0x1_0000), whole(50.0)),
        (column("LLC-loads", 3, 2), Count::scaled(0.0, 1000, 0)),
        (column("LLC-load-misses", 3, 0x1_0002), Count::default()),
    ])]);
    let expected = "
 Performance counter stats for 'app':

          1,000.00 msec task-clock                       #    0.500 CPUs utilized
             2,500      page-faults                      #    2.500 K/sec
     3,000,000,000      cycles                           #    3.000 GHz                         (50.00%)
     6,000,000,000      instructions                     #    2.00  insn per cycle
                                                         #    0.10  stalled cycles per insn
       600,000,000      stalled-cycles-frontend          #   20.00% frontend cycles idle
       800,000,000      branches                         #  800.000 M/sec
        20,000,000      branch-misses                    #    2.50% of all branches
               400      L1-dcache-loads                  #  400.000 /sec
                50      L1-dcache-load-misses            #   12.50% of all L1-dcache accesses
     <not counted>      LLC-loads                                                               (0.00%)
   <not supported>      LLC-load-misses

       2.000000000 seconds time elapsed

# A note.
";
    assert_eq!(print(&summary, TEXT), expected);
}

#[test]
fn a_ratio_needs_the_same_levels_and_type_of_core() {
    let mut user = column("cycles:u", 0, 0);
    user.attr.flags = AttrFlags::EXCLUDE_KERNEL;
    let summary = summary(&[run(vec![
        (user, whole(1.0)),
        (column("atom", 0, 8 << 32), whole(2.0)),
        (column("core", 0, 4 << 32), whole(4.0)),
        (column("instructions", 0, 4 << 32 | 1), whole(12.0)),
    ])]);
    assert!(csv(&summary).ends_with("\n12,,instructions,1000,100.00,3.00,insn per cycle\n"));
}

#[test]
fn repeats_give_the_mean_the_error_and_an_interval() {
    let runs = [90.0, 100.0, 110.0].map(|value| run(vec![(column("cs", 1, 3), whole(value))]));
    let summary = summary(&runs);
    assert_eq!(csv(&summary), "100,,cs,5.77%,1000,100.00,,\n");
    let text = print(&summary, TEXT);
    assert!(text.contains("(3 runs)") && text.contains("( +-  5.77% )"), "{text}");
    assert!(text.contains(" 75 to 125 "), "{text}");
    assert!(print(&summary, Format::Json).contains(r#""confidence-95" : [75.158"#));
}

#[test]
fn a_metric_that_lacks_a_count_is_not_zero() {
    let counts = vec![(column("a", 4, 1), whole(8.0)), (column("b", 4, 2), Count::default())];
    let mut summary = summary(&[run(counts)]);
    summary.add_metric(0..2, |counts, seconds| {
        let rate = |index: usize| counts[index].map(|count| count / seconds);
        vec![Figure::of_metric("first", "GB/s", rate(0)), Figure::of_metric("second", "", rate(1))]
    });
    let expected =
        "8,,a,1000,100.00,4.000,GB/s  first\n,,,,,,second\n<not supported>,,b,0,100.00,,\n";
    assert_eq!(csv(&summary), expected);
    assert!(print(&summary, TEXT).contains("# <not counted> second"));
    assert!(print(&summary, Format::Json).contains(r#"{"metric-value" : "nan", "#));
}

#[test]
fn names_stay_text_and_the_busiest_thread_is_first() {
    let mut run = Run { columns: vec![column("cpu/event=1,umask=2/", 4, 0)], ..Run::default() };
    run.add(Scope::Thread(7, "idle".into()), 0, whole(1.0));
    run.add(Scope::Thread(8, "a\"\n\x1b".into()), 0, whole(2.0));
    let summary = summary(&[run]);
    assert!(csv(&summary).starts_with(r#""a""\x0a\x1b-8",2,,"cpu/event=1,umask=2/",1000,"#));
    assert!(!print(&summary, TEXT).contains('\x1b'));
    let json = print(&summary, Format::Json);
    let first: serde_json::Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
    assert_eq!(first["thread"], "a\"\n\x1b-8");
}

#[test]
fn a_core_sums_its_cpus() {
    let mut run = Run { columns: vec![column("cs", 1, 3)], ..Run::default() };
    for (core, value) in [(10, 1.0), (2, 2.0), (10, 4.0)] {
        run.add(Scope::Core(0, 0, core), 0, whole(value));
    }
    let expected = "S0-D0-C2,1,2,,cs,1000,100.00,,\nS0-D0-C10,2,5,,cs,2000,100.00,,\n";
    assert_eq!(csv(&summary(&[run])), expected);
}

#[test]
fn a_type_of_core_has_the_clock_rate_of_its_own_time() {
    // A quarter of a second on the small cores, half of it with a counter.
    let cycles = Count::scaled(250e6, 250_000_000, 125_000_000);
    let counts = vec![
        (column("task-clock", 1, 1), whole(1000.0)),
        (column("cpu_atom/cycles/", 0, 10 << 32), cycles),
    ];
    let text = csv(&summary(&[run(counts)]));
    assert!(text.contains("500000000,,cpu_atom/cycles/,125000000,50.00,2.000,GHz"), "{text}");
}

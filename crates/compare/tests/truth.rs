//! Comparisons of simulated runs, whose truth is known.
#![expect(clippy::print_stdout, reason = "docs/statistics.md quotes the figures")]

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Poisson, StandardNormal};
use tison_compare::{
    Basis, Comparison, Entry, Interval, Options, Presence, Regression, Run, Verdict, compare,
};
use tison_folded::{Cost, Folded, Frame, Kind, Measure, Stack};
use tison_profile::{Aspect, SortKey, Unit};

const PERIOD: u64 = 1000;

fn options() -> Options {
    Options { keys: vec![SortKey::Code(Aspect::Symbol)], ..Options::default() }
}

fn text(lines: &str) -> Run {
    let folded = tison_folded::from_text(lines.as_bytes(), &Default::default()).unwrap();
    Run::of_folded("run".into(), &folded, &options())
}

fn texts(before: &str, after: &str) -> Comparison {
    compare(&[text(before)], &[text(after)], &Options { wants_tree: true, ..options() })
}

fn entry<'c>(comparison: &'c Comparison, name: &str) -> &'c Entry {
    comparison.entries.iter().find(|entry| entry.values == [name]).unwrap()
}

/// A program and a machine. Noises are standard deviations, as parts of the mean.
#[derive(Clone, Copy)]
struct World {
    runs: [usize; 2],
    functions: usize,
    /// The samples that the function with this index is due in a run before.
    due: fn(usize) -> f64,
    /// Its true ratio of after to before.
    ratio: fn(usize) -> f64,
    own_noise: f64,
    /// Hits all functions of a run alike.
    run_noise: f64,
    /// Hits both runs of a pair alike.
    drift: f64,
    /// Whether some samples weigh nine times as much as others.
    has_uneven_weights: bool,
}

const QUIET: World = World {
    runs: [1, 1],
    functions: 10,
    due: |function| 300.0 * (function + 1) as f64,
    ratio: |function| [1.0, 1.25, 0.5][function % 3],
    own_noise: 0.0,
    run_noise: 0.0,
    drift: 0.0,
    has_uneven_weights: false,
};
const NOISY: World = World { runs: [10, 10], due: |_| 5000.0, own_noise: 0.03, ..QUIET };

impl World {
    fn compare(&self, random: &mut Xoshiro256PlusPlus) -> Comparison {
        let drifts: Vec<_> =
            (0..self.runs[0].max(self.runs[1])).map(|_| factor(self.drift, random)).collect();
        let [before, after] = [0, 1].map(|side| -> Vec<_> {
            drifts[..self.runs[side]].iter().map(|drift| self.run(side, *drift, random)).collect()
        });
        compare(&before, &after, &Options { is_paired: self.drift > 0.0, ..options() })
    }

    fn run(&self, side: usize, drift: f64, random: &mut Xoshiro256PlusPlus) -> Run {
        let speed = drift * factor(self.run_noise, random);
        let weights: &[u64] = if self.has_uneven_weights { &[1, 9] } else { &[1] };
        let mut stacks = Vec::new();
        for function in 0..self.functions {
            let ratio = if side == 0 { 1.0 } else { (self.ratio)(function) };
            let due = (self.due)(function) * ratio * speed * factor(self.own_noise, random);
            for weight in weights {
                let samples = Poisson::new(due).unwrap().sample(random) as u64;
                let weight = (samples * weight * PERIOD).into();
                let cost = Cost { samples, weight, ..Cost::default() };
                stacks.push(Stack { frames: vec![function as u32], cost });
            }
        }
        let frame = |function: usize| Frame { name: function.to_string(), kind: Kind::Unmarked };
        let folded = Folded {
            frames: (0..self.functions).map(frame).collect(),
            stacks,
            measure: Measure::Periods(Unit::Nanoseconds),
            event: Some("cpu-clock".into()),
            other_events: Vec::new(),
            unreadable: None,
        };
        Run::of_folded(String::new(), &folded, &options())
    }

    /// The part of the uncorrected intervals that hold, and of the trials in which all corrected do.
    fn coverage(&self, trials: usize) -> (f64, f64) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut held = 0;
        let mut intervals = 0;
        let mut all_held = 0;
        for _ in 0..trials {
            let entries = self.compare(&mut random).entries;
            let holds = |entry: &Entry, interval: Interval| {
                let truth = (self.ratio)(entry.values[0].parse().unwrap()) - 1.0;
                (interval.low..=interval.high).contains(&truth)
            };
            held += entries.iter().filter(|it| holds(it, it.own.uncorrected)).count();
            intervals += entries.len();
            all_held += usize::from(entries.iter().all(|it| holds(it, it.own.interval)));
        }
        (held as f64 / intervals as f64, all_held as f64 / trials as f64)
    }

    /// The part of the trials in which function 7, and no other, is called slower.
    fn power(&self, trials: usize) -> f64 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let is_named = |_: &usize| {
            let entries = self.compare(&mut random).entries;
            let slower = entries.iter().filter(|entry| entry.verdict() == Verdict::Slower);
            slower.map(|entry| &entry.values[0]).eq(["7"])
        };
        (0..trials).filter(is_named).count() as f64 / trials as f64
    }
}

/// Lognormal, with a mean of 1.
fn factor(noise: f64, random: &mut Xoshiro256PlusPlus) -> f64 {
    let normal: f64 = StandardNormal.sample(random);
    (noise * normal - noise * noise / 2.0).exp()
}

#[test]
fn intervals_cover_the_truth_as_often_as_they_claim() {
    for (name, world) in [
        ("one run", QUIET),
        ("uneven weights", World { has_uneven_weights: true, ..QUIET }),
        ("own noise", NOISY),
        ("common noise", World { runs: [6, 6], run_noise: 0.1, ..NOISY }),
        ("drift", World { runs: [6, 6], run_noise: 0.02, drift: 0.15, ..NOISY }),
        ("a lone run", World { runs: [8, 1], ..NOISY }),
    ] {
        let (alone, jointly) = world.coverage(600);
        println!("{name}: {alone:.3} alone, {jointly:.3} jointly");
        assert!((0.93..=0.97).contains(&alone) && jointly >= 0.95, "{name}: {alone}, {jointly}");
    }
}

#[test]
fn few_samples_and_few_runs_err_on_the_safe_side() {
    // The shares fall from 20% to far below 1%, so that functions change tiers by chance.
    let sparse = World { functions: 40, due: |it| 60.0 / (it + 1) as f64, ..QUIET };
    for (name, world) in [
        ("few samples", sparse),
        ("few samples in two runs", World { runs: [2, 2], own_noise: 0.1, ..sparse }),
        ("three runs", World { runs: [3, 3], ..NOISY }),
        ("unequal sides", World { runs: [2, 8], ..NOISY }),
    ] {
        let (alone, jointly) = world.coverage(250);
        println!("{name}: {alone:.3} alone, {jointly:.3} jointly");
        assert!(alone >= 0.94 && jointly >= 0.95, "{name}: {alone}, {jointly}");
    }
}

#[test]
fn a_tenth_more_in_one_of_fifty_functions_is_found_and_named() {
    let world = World { functions: 50, ratio: |it| if it == 7 { 1.1 } else { 1.0 }, ..NOISY };
    for (name, world) in [
        ("own noise", world),
        ("common noise", World { own_noise: 0.0, run_noise: 0.03, ..world }),
        ("drift", World { own_noise: 0.0, run_noise: 0.02, drift: 0.15, ..world }),
    ] {
        let power = world.power(100);
        println!("{name}: {power}");
        assert!(power >= 0.8, "{name}: {power}");
    }
}

#[test]
fn equal_counts_in_a_few_runs_give_no_certainty() {
    let runs = |lines| vec![text(lines); 3];
    let comparison = compare(&runs("a 5\nb 900"), &runs("a 6\nb 1800"), &options());
    assert_eq!(comparison.basis, Basis::Runs);
    assert_eq!(entry(&comparison, "a").verdict(), Verdict::CannotTell);
    assert_eq!(entry(&comparison, "b").verdict(), Verdict::Slower);
}

#[test]
fn a_larger_share_is_not_slower() {
    let comparison = texts("m;same 1000\nm;half 4000", "m;same 1000\nm;half 2000");
    let verdicts = ["same", "half"].map(|name| entry(&comparison, name).verdict());
    assert_eq!(verdicts, [Verdict::CannotTell, Verdict::Faster]);
    assert_eq!(comparison.regressions(0.0), []);
}

#[test]
fn a_rare_function_may_be_missed_by_chance() {
    let comparison = texts("m 1000\nm;rare 3\nm;gone 90", "m 1000\nm;new 90");
    let found = ["rare", "gone", "new"].map(|name| entry(&comparison, name));
    assert_eq!(
        found.map(|it| it.presence),
        [Presence::Vanished, Presence::Vanished, Presence::New]
    );
    assert_eq!(found.map(Entry::verdict), [Verdict::CannotTell, Verdict::Faster, Verdict::Slower]);
}

#[test]
fn pieces_and_copies_of_a_function_count_once() {
    let comparison = texts("old;f;f.part.0 30\nold;f.isra.1 20", "new;f.constprop.0 50");
    let total = entry(&comparison, "f").total;
    assert_eq!((total.before, total.after), (50.0, 50.0));
    let tree = &comparison.tree;
    assert!(tree.nodes.iter().map(|node| &tree.frames[node.frame as usize].name).eq(["new", "f"]));
}

#[test]
fn inlining_moves_a_cost_and_fails_no_check() {
    let called = "m;g 100\nm;g;f 900";
    for (inlined, is_certain) in [("m;g 100\nm;g;f_[i] 900", true), ("m;g 1000", false)] {
        for comparison in [texts(called, inlined), texts(inlined, called)] {
            for (name, partner) in [("f", "g"), ("g", "f")] {
                let entry = entry(&comparison, name);
                let moved = entry.moved.as_ref().unwrap();
                assert_eq!((&*moved.partner, moved.is_certain), (partner, is_certain));
                assert_eq!([entry.verdict(), entry.total_verdict()], [Verdict::CannotTell; 2]);
            }
            assert_eq!(comparison.regressions(0.0), []);
        }
    }
    let comparison = texts(&format!("{called}\nk 1000"), "m;g 1500\nk 1000");
    assert_eq!(entry(&comparison, "g").verdict(), Verdict::Slower);
    assert!(entry(&texts("m;g 100", called), "f").moved.is_none());
}

#[test]
fn a_check_fails_only_for_what_is_surely_over_its_limit() {
    let comparison =
        texts("m;a 10000\nm;b 900000\nm;tiny 100", "m;a 12000\nm;wrap;b 898000\nm;tiny 900");
    let a = entry(&comparison, "a");
    assert_eq!(comparison.regressions(0.1), [Regression::Own(a, &a.own)]);
    assert_eq!(comparison.regressions(0.19), []);
}

#[test]
fn periods_in_folded_text_are_not_taken_for_samples() {
    let fixed = texts("a 2500000\nb 750000", "a 3000000\nb 250000");
    assert_eq!((fixed.basis, entry(&fixed, "a").verdict()), (Basis::Sampling, Verdict::CannotTell));
    let varying = texts("a 25000017\nb 7500001", "a 30000003\nb 2500002");
    assert_eq!(varying.basis, Basis::UnknownNoise);
    assert_eq!(entry(&varying, "a").own.interval, Interval::UNBOUNDED);
}

#[test]
fn inlining_hides_no_slowdown() {
    for (after, verdict) in
        [(13_000, Verdict::Slower), (30_000, Verdict::Slower), (7000, Verdict::Faster)]
    {
        let comparison = texts("g 1001\ng;f 10000", &format!("g 1001\ng;f_[i] {after}"));
        let [f, g] = ["f", "g"].map(|name| entry(&comparison, name));
        assert_eq!([f.verdict(), g.verdict()], [verdict, Verdict::CannotTell], "{after}");
        let failure = Regression::Own(f, &f.moved.as_ref().unwrap().net);
        assert_eq!(comparison.regressions(0.1).contains(&failure), verdict == Verdict::Slower);
    }
}

#[test]
fn inlining_is_no_change_in_stacks_that_skip_the_caller_of_a_leaf() {
    let called = "m;g 100\nm;f 900";
    let inlined = "m;g 100\nm;g;f_[i] 900";
    for comparison in [texts(called, inlined), texts(inlined, called)] {
        assert_eq!(entry(&comparison, "g").total_verdict(), Verdict::CannotTell);
        assert_eq!(comparison.regressions(0.0), []);
        let mut nodes = comparison.tree.nodes.iter();
        assert!(nodes.all(|node| node.is_moved == (node.depth > 0)));
    }
}

#[test]
fn lost_samples_are_no_change() {
    let mut lossy = text("a 980000\nb 49000");
    lossy.facts.lost = 0.02;
    let lossy = [lossy];
    let whole = [text("a 1000000\nb 60000")];
    for (before, after, real) in
        [(&lossy, &whole, Verdict::Slower), (&whole, &lossy, Verdict::Faster)]
    {
        let comparison = compare(before, after, &options());
        let verdicts = ["a", "b"].map(|name| entry(&comparison, name).verdict());
        assert_eq!(verdicts, [Verdict::CannotTell, real]);
    }
}

#[test]
fn another_kernel_or_cpu_is_named() {
    let on = |kernel: &str, cpu: &str| {
        let mut run = text("a 1");
        run.facts.kernel = Some(kernel.into());
        run.facts.cpu = Some(cpu.into());
        [run]
    };
    let warnings = |after: &[Run]| compare(&on("6.1", "Zen"), after, &options()).warnings.concat();
    assert!(!warnings(&on("6.1", "Zen")).contains("differ"));
    assert!(warnings(&on("6.12", "Zen")).contains("kernels differ: 6.1 in run, 6.12 in run"));
    assert!(warnings(&on("6.1", "Xeon")).contains("CPUs differ: Zen in run, Xeon in run"));
}

/// Each function and path that has a verdict, as `name:verdict`.
fn verdicts(comparison: &Comparison) -> std::collections::BTreeSet<String> {
    let mut all = vec![("all", comparison.total.verdict())];
    for entry in &comparison.entries {
        all.extend([entry.verdict(), entry.total_verdict()].map(|it| (&*entry.values[0], it)));
    }
    for node in comparison.tree.nodes.iter().filter(|node| !node.is_moved) {
        let name = &*comparison.tree.frames[node.frame as usize].name;
        all.extend([node.own, node.total].map(|change| (name, change.verdict())));
    }
    all.retain(|&(_, verdict)| verdict != Verdict::CannotTell);
    all.into_iter().map(|(name, verdict)| format!("{name}:{}", verdict.name())).collect()
}

#[track_caller]
fn assert_verdicts(before: &str, after: &str, expected: &[&str]) {
    assert_eq!(Vec::from_iter(verdicts(&texts(before, after))), expected);
}

#[test]
fn a_shift_of_all_functions_is_no_verdict_and_hides_no_larger_change() {
    let before = "a 9001\nb 5000\nc 3000\nd 700";
    assert_verdicts(before, "a 11801\nb 6400\nc 4050\nd 900", &[]);
    assert_verdicts(before, "a 27001\nb 15000\nc 9000\nd 2100", &[]);
    assert_verdicts(before, "a 11701\nb 6500\nc 6000\nd 910", &["c:slower"]);
    assert_verdicts(before, "a 11701\nb 3000\nc 3900\nd 910", &["b:faster"]);
    // Most functions are slower, but not all.
    assert_verdicts(
        before,
        "a 18001\nb 9000\nc 3000\nd 1400",
        &["a:slower", "all:slower", "b:slower", "d:slower"],
    );
    assert_verdicts("a 901\nb 500", "a 9001\nb 5000", &["a:slower", "all:slower", "b:slower"]);
    assert_verdicts("a 9001", "a 12000", &[]);
    assert_verdicts("a 9001", "a 27000", &["a:slower", "all:slower"]);
}

#[test]
fn a_slower_machine_seldom_gives_a_verdict_unless_the_runs_were_made_in_turn() {
    let slowed = World { ratio: |_| 1.3, ..QUIET };
    let alarms = |world: World| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        (0..200).filter(|_| !verdicts(&world.compare(&mut random)).is_empty()).count()
    };
    let dominated = World { due: |it| if it == 0 { 20_000.0 } else { 40.0 }, ..slowed };
    for world in [slowed, dominated, World { runs: [6, 6], own_noise: 0.02, ..slowed }] {
        assert!(alarms(world) <= 10, "{}", alarms(world));
    }
    assert_eq!(alarms(World { runs: [6, 6], drift: 0.1, ..slowed }), 200);
}

#[test]
fn truncated_stacks_may_be_under_any_caller() {
    let whole = "app;main;deep;f 3000\napp;main;g 3001\napp;main;h 900";
    let cut = "app;main;deep;f 500\napp;[truncated];f 2500\napp;main;g 3001\napp;main;h 900";
    assert_verdicts(whole, cut, &[]);
    assert_verdicts(cut, whole, &[]);
    let found = verdicts(&texts(whole, &cut.replace("g 3001", "g 9001")));
    assert!(
        found.contains("g:slower") && !found.iter().any(|it| it.ends_with("faster")),
        "{found:?}"
    );
}

#[test]
fn code_that_lost_its_names_is_no_change() {
    let named = "app;main;f;memcpy 3000\napp;main;f 2001\napp;main;g 1000";
    let stripped = "app;[app];[app];memcpy 3000\napp;[app];[app] 3001";
    assert_verdicts(named, stripped, &[]);
    assert_verdicts(stripped, named, &[]);
}

#[test]
fn inline_frames_on_one_side_are_no_change() {
    let plain = "m;f 3000\nm;g 6000\nm;g;h 2001";
    let shown = "m;f 2990\nm;g 1000\nm;g;f_[i] 5000\nm;g;f_[i];h 2001";
    assert_verdicts(plain, shown, &[]);
    assert_verdicts(shown, plain, &[]);
}

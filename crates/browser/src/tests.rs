//! Whole screens, for profiles whose figures can be worked out by hand.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tison_profile::{Profile, Rank, RankState, Totaller};

use crate::Settings;
use crate::app::App;
use crate::look::{Colours, Look};
use crate::testing::{FULL, Samples, Slot, draw, press, profile, settings};

const SIZE: (u16, u16) = (80, 16);
const SAMPLES: &[Samples] = &[
    (0, 1, "main;heavy;spin+2", 45),
    (0, 1, "main;heavy;spin+6", 15),
    (0, 2, "main;light;spin+2", 20),
    (0, 1, "main;heavy;memcpy", 15),
    (0, 2, "main;light;light", 5),
    (1, 1, "main;heavy;memcpy", 3),
    (1, 1, "main;heavy;spin+6", 1),
];

fn screen_of(profile: Profile, settings: Settings, keys: &str) -> String {
    let mut feed = Slot::default();
    feed.fill(profile);
    let mut app = App::new(&mut feed, settings, FULL);
    press(&mut app, keys, SIZE);
    draw(&mut app, SIZE)
}

fn screen(keys: &str) -> String {
    screen_of(profile(SAMPLES), settings(), keys)
}

/// Thread 1 is rank 0, and thread 2 is rank 1.
fn job() -> Profile {
    let mut profile = profile(&[(0, 1, "main;spin", 1000), (0, 2, "main;spin", 3000)]);
    let rows = profile.rows.clone();
    let events = vec![profile.rows[0].event];
    for (number, row) in (0..).zip(&rows) {
        profile.threads[row.thread].rank = Some(number);
        let totals = Totaller::new(&mut profile).totals([row].into_iter());
        let host = format!("node{number}");
        let events = events.clone();
        profile.job.ranks.push(Rank {
            host,
            events,
            totals,
            ..Rank::new(number, RankState::Whole)
        });
    }
    profile
}

#[track_caller]
fn check(screen: String, expected: &str) {
    assert!(screen == expected, "the screen is:{screen}\n---");
}

#[test]
fn the_table_has_totals_that_count_recursion_once() {
    check(
        screen(""),
        "
 test                                             cycles:pp (1/2) · 100 samples
  ↓Total    Self              Module   Symbol
>100.00%   0.00% ░░░░░░░░░░ ▸ app      main
  80.00%  80.00% ████████   ▸ app      spin
  75.00%   0.00% ░░░░░░░░   ▸ app      heavy
  25.00%   5.00% █░░        ▸ app      light
  15.00%  15.00% █▌         ▸ libc     memcpy
 Enter tree  a annotate  Tab event  f flame  c callers  / find  ? help  q quit",
    );
}

#[test]
fn everything_opens_to_callees_and_a_leaf_to_its_callers() {
    check(
        screen("E"),
        "
 test                                             cycles:pp (1/2) · 100 samples
  ↓Total    Self              Module   Symbol
>100.00%   0.00% ░░░░░░░░░░ ▾ app      main
  75.00%   0.00% ░░░░░░░░     ▾ → heavy  app
  60.00%  60.00% ░░░░░░           → spin
  15.00%  15.00% ░░               → memcpy  libc
  25.00%   0.00% ░░░          ▾ → light  app
  20.00%  20.00% ░░               → spin
   5.00%   5.00% ░                → light
  80.00%  80.00% ████████   ▾ app      spin
  60.00%         ░░░░░░       ▾ ← heavy  app
  60.00%         ░░░░░░           ← main
  20.00%         ░░           ▾ ← light  app
  20.00%         ░░               ← main
  75.00%   0.00% ░░░░░░░░   ▾ app      heavy
 Enter tree  a annotate  Tab event  f flame  c callers  / find  ? help  q quit",
    );
}

#[test]
fn opening_everything_brings_the_selected_entry_to_the_top() {
    let screen = screen("↓E");
    let first = screen.lines().nth(3).unwrap();
    assert!(first.starts_with("> 80.00%") && first.ends_with("▾ app      spin"), "{screen}");
}

#[test]
fn callers_open_in_a_table_sorted_by_self() {
    check(
        screen("s<↓\n"),
        "
 test                                             cycles:pp (1/2) · 100 samples
   Total   ↓Self              Module   Symbol
  80.00%  80.00% ████████   ▾ app      spin
> 60.00%         ░░░░░░       ▾ ← heavy  app
  60.00%         ░░░░░░           ← main
  20.00%         ░░           ▸ ← light  app
  15.00%  15.00% █▌         ▸ libc     memcpy
  25.00%   5.00% █░░        ▸ app      light
 100.00%   0.00% ░░░░░░░░░░ ▸ app      main
  75.00%   0.00% ░░░░░░░░   ▸ app      heavy
 Enter tree  a annotate  Tab event  f flame  c callers  / find  ? help  q quit",
    );
}

#[test]
fn the_reports_options_shape_the_table() {
    let mut settings = settings();
    let options = &mut settings.options;
    options.no_children = true;
    options.show_samples = true;
    options.percent_limit = 10.0;
    options.sort = Some("pid,symbol".into());
    check(
        screen_of(profile(SAMPLES), settings, "\n"),
        "
 test                                             cycles:pp (1/2) · 100 samples
  ↓Share  Samples              Pid:Command   Symbol
> 60.00%       60 ██████     ▾ 1:app         spin
  60.00%          ░░░░░░         ← heavy  app
  60.00%          ░░░░░░         ← main
  20.00%       20 ██         ▸ 2:app         spin
  15.00%       15 █▌         ▸ 1:app         memcpy
 Enter tree  a annotate  Tab event  f flame  c callers  / find  ? help  q quit",
    );
}

#[test]
fn zooms_add_up_and_come_undone() {
    check(
        screen("/LIG\n\x1btdF"),
        "
 test › thread 2 (app) › app                cycles:pp (1/2) · 25 of 100 samples
  ↓Total    Self              Module   Symbol
>100.00%  20.00% ██░░░░░░░░ ▸ app      light
 100.00%   0.00% ░░░░░░░░░░ ▸ app      main
  80.00%  80.00% ████████   ▸ app      spin
 Enter tree  a annotate  Esc unzoom  Tab event  f flame  ? help  q quit",
    );
    assert_eq!(screen("td←\x1b"), screen(""));
    assert_eq!(screen("tdtd"), screen(""));
}

#[test]
fn another_event_has_its_own_shares() {
    check(
        screen("\t"),
        "
 test                                                  faults (2/2) · 4 samples
  ↓Total    Self              Module   Symbol
>100.00%   0.00% ░░░░░░░░░░ ▸ app      main
 100.00%   0.00% ░░░░░░░░░░ ▸ app      heavy
  75.00%  75.00% ███████▌   ▸ libc     memcpy
  25.00%  25.00% ██▌        ▸ app      spin
 Enter tree  a annotate  Tab event  f flame  c callers  / find  ? help  q quit",
    );
}

#[test]
fn neighbours_can_be_walked() {
    check(
        screen("sc↑\n"),
        "
 test › around heavy                              cycles:pp (1/2) · 100 samples
  Of all   Of it                      Symbol
  75.00% 100.00% ░░░░░░░░░░  caller ← main  app
> 75.00% 100.00% ░░░░░░░░░░  ──────── heavy  app
  60.00%  80.00% ░░░░░░░░    callee → spin  app
  15.00%  20.00% ░░          callee → memcpy  libc
 ↑ callers  ↓ callees  Enter go there  Esc return  a annotate  ? help  q back",
    );
    assert_eq!(screen("sc↑\n←"), screen("sc↑"));
}

#[test]
fn the_flame_graph_is_to_scale() {
    check(
        screen("f↓↓→"),
        "
 test › flame graph                               cycles:pp (1/2) · 100 samples
▏all
▏main
▏heavy                                                      ▏light
▏spin                                           ▏memcpy     ▏spin           ▏li…
  25.00%  light  25 samples · self 0.00%  app
 ←↓↑→ move  Enter zoom  Esc unzoom  a annotate  / find  ? help  q back",
    );
}

#[test]
fn the_flame_graph_zooms_and_searches() {
    check(
        screen("f↓↓\n/mem\nn"),
        "
 test › flame graph › /mem                        cycles:pp (1/2) · 100 samples
▏all
▏main
▏heavy
▏spin                                                           ▏memcpy
  15.00%  memcpy  search finds 15.00%  libc
 ←↓↑→ move  Enter zoom  Esc unzoom  a annotate  n next  ? help  q back",
    );
}

#[test]
fn a_whole_name_finds_that_function_alone() {
    let samples = [(0, 1, "main;step", 50), (0, 1, "main;step'", 30), (0, 1, "main;Step", 20)];
    for (text, share) in [("step", "50.00%"), ("Step", "20.00%"), ("ste", "100.00%")] {
        let screen = screen_of(profile(&samples), settings(), &format!("f/{text}\n"));
        assert!(screen.contains(&format!("search finds {share}")), "{screen}");
    }
}

#[test]
fn gaps_and_frame_pointers_are_named_above_the_table() {
    let mut traced = profile(SAMPLES);
    traced.quality.gaps = Some([("the buffer overflowed".to_owned(), 3)].into());
    assert!(screen_of(traced, settings(), "").contains("! Trace Gaps: 3"));
    let mut chained = profile(SAMPLES);
    chained.quality.by_frame_pointers = 100;
    assert!(screen_of(chained, settings(), "").contains("! Stacks follow frame pointers"));
}

#[test]
fn annotation_opens_at_the_hottest_instruction() {
    check(
        screen("sa"),
        "
 test › spin                                      cycles:pp (1/2) · 100 samples
  80.00% of cycles:pp (80 samples), in app
 cycles:pp  faults of this function
                                  spin(): a.c
                             1    int sum = 0;
                          1000    xor    %eax,%eax
                                  loop 1002-1008, 100.00%: scalar, f64
                             2    do sum += x;
>   81.25%         ████▉  1002 ┌→ addsd  %xmm1,%xmm0
                             3 │  while (--n);
    18.75% 100.00% █▏     1006 │  dec    %edi
                          1008 └↑ jne    1002 <spin+0x2>
                             4    return sum;
                          100a    ret
 H hottest  Tab next  Enter follow  s source only  / find  ? help  q back",
    );
    assert_eq!(screen("sa\t↓\n"), screen("sa"), "the jump leads back to the start of the loop");
    assert_eq!(screen("sa\t↓\n\x1b"), screen("sa\t↓"));
}

#[test]
fn functions_that_share_a_name_are_annotated_in_turn() {
    let mut profile = profile(&[(0, 1, "spin+2", 70), (0, 1, "spin+6", 30)]);
    profile.code.locations[profile.rows[1].leaf].offset += 0x40;
    let after = |keys| screen_of(profile.clone(), settings(), keys);
    assert!(after("a").contains("(70 samples), in app; place 1 of 2, o next"), "{}", after("a"));
    assert!(after("ao").contains("(30 samples), in app; place 2 of 2"), "{}", after("ao"));
    assert_eq!(after("aoo"), after("a"));
    assert!(screen("sao").contains("no other code"));
}

#[test]
fn a_function_s_own_code_is_annotated_though_an_inlined_copy_is_hotter() {
    let mut profile = profile(&[(0, 1, "step+2", 30), (0, 1, "main+2", 70)]);
    let [step, main] = [0, 1].map(|row| profile.rows[row].leaf);
    let inlined = profile.code.locations[step].frames[0];
    profile.code.locations[main].frames.insert(0, inlined);
    let after = |keys| screen_of(profile.clone(), settings(), keys);
    assert!(after("/step\na").contains("test › main"), "{}", after("/step\na"));
    assert!(after("/step\n↓a").contains("test › step"), "{}", after("/step\n↓a"));
}

#[test]
fn a_module_zoom_gives_no_function_more_than_all_samples() {
    let profile = profile(&[(0, 1, "main", 20), (0, 1, "main;memcpy", 80)]);
    let after = |keys| screen_of(profile.clone(), settings(), keys);
    let around = after("dFc");
    assert!(around.contains(" 80.00%  80.00%") && !around.contains("500.00%"), "{around}");
    assert!(after("dFc↓a").contains(" 80.00% of cycles"), "{}", after("dFc↓a"));
}

#[test]
fn the_heading_counts_the_samples_that_are_the_tables_whole() {
    let rows = [(0, 1, "main", 20), (0, 1, "main;memcpy", 50), (0, 1, "memcpy", 30)];
    let screen = screen_of(profile(&rows), settings(), "/main\n\x1bdF");
    assert!(screen.contains("70 of 100 samples") && screen.contains("28.57%"), "{screen}");
}

#[test]
fn source_alone_has_the_heat_of_each_line() {
    check(
        screen("sas\t"),
        "
 test › spin                                      cycles:pp (1/2) · 100 samples
  80.00% of cycles:pp (80 samples), in app
 line 3: loop 1002-1008, 100.00%: scalar, f64
 cycles:pp  faults of this function
                                a.c
                             1  int sum = 0;
    81.25%         ████▉     2  do sum += x;
>   18.75% 100.00% █▏        3  while (--n);
                             4  return sum;
 H hottest  Tab next  Enter its code  s no source  / find  ? help  q back",
    );
}

#[test]
fn the_slow_rank_comes_first_and_can_be_zoomed_into() {
    check(
        screen_of(job(), settings(), "r"),
        "
 test › ranks                                         cycles:pp · 4,000 samples
 2 ranks on 2 hosts compared. Figures are counts of cycles:pp.
 Rank 1 on node1 computes the most: 30000 events, 1.50 times the mean. Perfect
 balance would save 10000 events.
 Shares: Computation 100.0%, MPI 0.0%, OpenMP 0.0%
     Rank  Compute      MPI    Other   Kernel  Min Off    Ratio  █ computing
>       1    30000        0        0        -        -    1.50x  ███████  node1
        0    10000        0        0        -        -    0.50x  ██▍      node0
 Enter zoom into it  v by function  ? help  q back",
    );
    let zoomed = screen_of(job(), settings(), "r\n");
    assert!(zoomed.contains("test › rank 1") && zoomed.contains("75.00%  75.00%"), "{zoomed}");
}

#[test]
fn choices_outlast_a_snapshot_with_other_ids_and_another_order() {
    let later: &[Samples] = &[
        (0, 9, "other", 100),
        (0, 1, "main;light;spin+6", 60),
        (0, 1, "main;heavy;spin+2", 30),
        (0, 1, "main;heavy;spin+6", 10),
    ];
    let after = |keys: &str| {
        let mut feed = Slot::default();
        let next = feed.clone();
        next.fill(profile(SAMPLES));
        let mut app = App::new(&mut feed, settings(), FULL);
        press(&mut app, keys, SIZE);
        next.fill(profile(later));
        app.refresh();
        draw(&mut app, SIZE)
    };
    let table = after("sd<↓\n↓");
    let figures =
        |line: &str| line.replace(['█', '░'], "").split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = table.lines().map(figures).collect();
    let spin = lines.iter().position(|line| line == "50.00% 50.00% ▾ app spin").expect(&table);
    assert_eq!(
        lines[spin + 1..][..3],
        ["30.00% ▸ ← light app", "20.00% ▾ ← heavy app", "> 20.00% ← main"]
    );
    assert!(lines[1].starts_with("test › app") && lines[2].starts_with("Total ↓Self"), "{table}");
    let flame = after("f↓↓\n");
    assert!(flame.contains("20.00%  heavy") && !flame.contains("light"), "{flame}");
    let code = after("sa");
    assert!(code.lines().any(|it| it.starts_with("> 30.00%") && it.contains("addsd")), "{code}");
}

#[test]
fn the_feed_gets_its_keys_unless_they_are_typed_into_a_search() {
    assert!(screen("Z").ends_with("the feed got Z"));
    assert!(screen("/z").contains("No name has that text"));
    assert!(screen("?").contains("z Z        Zero"));
}

const KEYS: &str = "↓↓↓↑↑←→→⇞⇤\n\n\n\t\x1b\x1b gG+-<>eECs139tTdrvFfca/nNHi?qzé";
const NAMES: [&str; 6] =
    ["main", "spin+2", "memcpy+9", "a\x1b[2J\u{9b}\n", "漢字漢字漢字\u{202e}e\u{301}", ""];

fn random_profile() -> impl Strategy<Value = Profile> {
    let stack = prop::collection::vec(prop::sample::select(&NAMES[..]), 1..6);
    let rows = prop::collection::vec(
        (0..2_u32, 1..3, stack.prop_map(|it| it.join(";")), 0..50_u64),
        0..12,
    );
    let made = rows.prop_map(|rows| {
        profile(&Vec::from_iter(rows.iter().map(|it| (it.0, it.1, &*it.2, it.3))))
    });
    prop_oneof![6 => made, 1 => Just(job()), 1 => Just(Profile::default())]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

    #[test]
    fn no_keys_sizes_or_names_do_harm(
        steps in prop::collection::vec((
            prop::collection::vec(prop::sample::select(Vec::from_iter(KEYS.chars())), 0..12),
            (prop_oneof![0..8_u16, 8..120_u16], 0..14_u16),
            prop::option::weighted(0.5, random_profile()),
        ), 1..8),
        sort in prop::sample::select(&["comm,dso,symbol", "dso", "pid", "srcline", "overhead"][..]),
        (no_children, has_unicode) in any::<(bool, bool)>(),
    ) {
        let mut feed = Slot::default();
        let mut settings = settings();
        settings.options.sort = Some(sort.into());
        settings.options.no_children = no_children;
        let next = feed.clone();
        next.fill(profile(SAMPLES));
        let mut app = App::new(&mut feed, settings, Look { colours: Colours::Eight, has_unicode });
        for (keys, size, snapshot) in steps {
            press(&mut app, &String::from_iter(keys), size);
            snapshot.into_iter().for_each(|it| next.fill(it));
            app.refresh();
            let screen = draw(&mut app, size).replace('\n', "");
            prop_assert!(!screen.contains(|it: char| it.is_control() || it == '\u{202e}'), "{screen:?}");
            prop_assert!(has_unicode || screen.is_ascii(), "{screen}");
        }
    }
}

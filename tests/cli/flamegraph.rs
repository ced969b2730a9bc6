//! `tison flamegraph`.

use std::fs;

use roxmltree::{Document, Node};

use crate::browser::Browser;
use crate::collapse::TWO_EVENTS;
use crate::support::{Scratch, corpus, skip};

const HOSTILE: &str = "a<b>&amp]]></script><script>alert(1)</script>";

/// A frame as the file has it.
#[derive(Debug)]
struct Frame {
    title: String,
    weight: Option<String>,
    x: f64,
    y: f64,
    width: f64,
    fill: String,
}

struct Graph {
    frames: Vec<Frame>,
    /// The title, the captions and the legend.
    heading: Vec<String>,
}

impl Graph {
    fn parse(svg: &str) -> Self {
        let document = Document::parse(svg).unwrap();
        let by_id =
            |id| document.descendants().find(|node| node.attribute("id") == Some(id)).unwrap();
        let text = |node: Node| {
            node.descendants().filter(Node::is_text).filter_map(|it| it.text()).collect::<String>()
        };
        let frames = by_id("frames").children().filter(Node::is_element).map(|group| {
            let child = |tag| group.children().find(|node| node.has_tag_name(tag));
            let attribute = |name| child("rect").unwrap().attribute(name).unwrap();
            let [x, y, width] =
                ["x", "y", "width"].map(|it| attribute(it).trim_end_matches('%').parse().unwrap());
            let title = text(child("title").unwrap());
            let weight = child("desc").map(text);
            Frame { title, weight, x, y, width, fill: attribute("fill").into() }
        });
        let lines = by_id("heading").children().filter(|node| node.has_tag_name("text"));
        assert_eq!(document.descendants().filter(|node| node.has_tag_name("script")).count(), 1);
        Self { frames: frames.collect(), heading: lines.map(text).collect() }
    }

    fn of(text: impl AsRef<[u8]>, flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        fs::write(scratch.path("in"), text).unwrap();
        Self::parse(&scratch.tison(&[&["flamegraph", "in"], flags].concat()).success())
    }

    fn frame(&self, name: &str) -> &Frame {
        let prefix = format!("{name} (");
        self.frames.iter().find(|frame| frame.title.starts_with(&prefix)).expect(name)
    }

    fn names(&self) -> Vec<&str> {
        self.frames.iter().map(|frame| frame.title.rsplit_once(" (").unwrap().0).collect()
    }
}

#[test]
fn width_follows_weight_and_both_amounts_have_units() {
    let text = "a 1 1.0: 1 cycles:u:\n\t1 f (/a)\n\na 1 1.1: 99 cycles:u:\n\t2 g (/a)\n";
    let graph = Graph::of(text, &[]);
    let f = graph.frame("f");
    let g = graph.frame("g");
    assert_eq!((&*f.title, f.x, f.width), ("f (1 samples, 1.00%)", 0.0, 1.0));
    assert_eq!((&*g.title, g.x, g.width), ("g (1 samples, 99.00%)", 1.0, 99.0));
    assert_eq!(g.weight.as_deref(), Some("99 cycles"));
    assert_eq!(graph.heading[1], "cycles:u · 2 samples · 100 cycles");
    let timed = Graph::of(text.replace(" cycles", "000000 cpu-clock"), &[]);
    assert_eq!(timed.heading[1], "cpu-clock:u · 2 samples · 100.00 ms");
}

#[test]
fn a_command_is_recorded_and_drawn_by_an_ordinary_user() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    let command = ["flamegraph", "-F", "2999", "--", "sh", "-c", "./split 500; exit 3"];
    let ran = scratch.tison_as_user(&command);
    assert_eq!(ran.status.code(), Some(3), "{}", ran.stderr);
    let graph = Graph::parse(&fs::read_to_string(scratch.path("flamegraph.svg")).unwrap());
    let heavy = graph.frame("heavy").width;
    let light = graph.frame("light").width;
    assert!((70.0..80.0).contains(&(100.0 * heavy / (heavy + light))), "{heavy} {light}");
    assert!(graph.heading[2].starts_with("■application■library"), "{:?}", graph.heading);

    let direct = scratch.tison(&["collapse", "--all"]).success();
    assert!(direct.contains(";main;heavy;spin;count "), "{direct}");
    assert_eq!(scratch.shell("$TISON script | $TISON collapse --all").success(), direct);
    let chart = Graph::parse(&scratch.tison(&["flamegraph", "--flamechart"]).success());
    assert!(chart.names().iter().filter(|&&name| name == "heavy").count() > 2);
}

#[test]
fn a_run_too_short_to_sample_draws_nothing() {
    let scratch = Scratch::new();
    let command =
        ["flamegraph", "-e", "task-clock", "-c", "9000000000", "-o", "cpu.svg", "--", "true"];
    assert!(scratch.tison(&command).failure().contains("nothing to draw"));
    assert!(!scratch.path("cpu.svg").exists());
    assert!(scratch.tison(&["flamegraph", "-F99"]).failure().contains("need `-- COMMAND`"));
}

#[test]
fn one_event_is_drawn_and_the_other_is_named() {
    let graph = Graph::of(TWO_EVENTS, &[]);
    assert_eq!(graph.names(), ["all", "app", "f"]);
    assert_eq!(graph.heading[2], "Not shown: page-faults:u. Choose one with --event-filter.");
    assert_eq!(
        Graph::of(TWO_EVENTS, &["--event-filter", "page-faults"]).names(),
        ["all", "app", "g"]
    );
}

#[test]
fn the_legend_lists_only_what_the_input_tells() {
    let legend = |text| Graph::of(text, &[]).heading.get(2).cloned();
    let script =
        "a 1 1.0: e:\n\t1 k ([kernel.kallsyms])\n\t2 i (inlined)\n\t2 l (/libc.so.6)\n\t3 m (/a)\n";
    assert_eq!(legend(script).unwrap(), "■application■library■kernel■inlined■thread");
    assert_eq!(legend("[truncated];a;b_[j] 1\n").unwrap(), "■JIT■not marked■truncated or unknown");
    assert_eq!(legend("a;b 1\n"), None);
    assert_eq!(
        Graph::of("a;b_[k];<[u8; 4]>::f 1\n", &[]).names(),
        ["all", "a", "b", "<[u8: 4]>::f"]
    );
}

#[test]
fn options_change_order_direction_and_words() {
    let text = "b;x 1\na;x 2\nb;x 997\n";
    assert_eq!(Graph::of(text, &[]).names(), ["all", "a", "x", "b", "x"]);
    assert_eq!(Graph::of(text, &["--reverse"]).names(), ["all", "x", "a", "b"]);
    assert_eq!(Graph::of(text, &["--flamechart"]).names(), ["all", "b", "x", "a", "x", "b", "x"]);
    for flags in [&["--minwidth", "1%"][..], &["--minwidth", "2", "--width", "500"]] {
        let graph = Graph::of(text, flags);
        assert_eq!((graph.names(), graph.frame("b").x), (vec!["all", "b", "x"], 0.2));
    }
    assert_eq!(Graph::of(text, &["--height", "20"]).frame("all").y, 40.0);
    assert_eq!(Graph::of(text, &["--inverted"]).frame("all").y, 0.0);
    let words =
        Graph::of(text, &["--title", "T<", "--subtitle", "S&", "--countname", "bytes", "--hash"]);
    assert_eq!(words.heading, ["T<", "S&", "1,000 bytes"]);
    assert_ne!(Graph::of(text, &["--color=io"]).frame("a").fill, words.frame("a").fill);
}

#[test]
fn two_counts_are_coloured_by_their_change() {
    let text = "m;up 10 30.5\nm;down 40 19.5\nm;gone 7 0\n";
    let graph = Graph::of(text, &[]);
    let negated = Graph::of(text, &["--negate"]);
    assert_eq!(graph.frame("up").title, "up (30.5 samples, 61.00%; +41.00%)");
    assert_eq!(graph.frame("down").weight.as_deref(), Some("40 before"));
    assert_ne!(graph.frame("up").fill, graph.frame("down").fill);
    assert_eq!(graph.frame("up").fill, negated.frame("down").fill);
    assert_eq!(graph.heading[2], "Stacks that have vanished are not drawn: 7 samples before.");
}

#[test]
fn hostile_names_stay_text() {
    let text = [HOSTILE.as_bytes(), b";\"\x1b[2J\xff\xef\xbf\xbf 1\n"].concat();
    let graph =
        Graph::of(text, &["--title", HOSTILE, "--nametype", "\"><x\x01", "--countname", "<"]);
    assert_eq!(graph.names(), ["all", HOSTILE, "\"\\x1b[2J\u{fffd}\u{fffd}"]);
}

#[test]
fn a_very_deep_stack_is_drawn_whole() {
    assert_eq!(Graph::of("f;".repeat(20_000) + "leaf 1\n", &[]).frames.len(), 20_002);
}

#[test]
fn a_failure_leaves_files_as_they_were() {
    let scratch = Scratch::new();
    fs::write(scratch.path("in"), "a 0\n").unwrap();
    fs::write(scratch.path("old.svg"), "old").unwrap();
    assert!(scratch.tison(&["flamegraph", "in", "-o", "old.svg"]).failure().contains("count of 0"));
    assert!(scratch.tison(&["flamegraph", "in", "-o", "./in"]).failure().contains("overwrite"));
    assert!(
        scratch
            .tison(&["flamegraph", "in", "--colors", "x"])
            .failure()
            .contains("one of kind, imbalance, hot")
    );
    assert_eq!(scratch.shell("cat old.svg in").success(), "olda 0\n");
    assert!(
        scratch
            .shell("echo a 1 | $TISON flamegraph -o /dev/full")
            .failure()
            .contains("cannot write")
    );
}

#[test]
fn every_folded_file_of_the_corpus_is_drawn_with_its_total() {
    let Some(folder) = corpus("folded") else { return };
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 16);
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let counts = text.lines().filter_map(|line| line.split_whitespace().last());
        let total: f64 = counts.map(|count| count.parse::<f64>().unwrap()).sum();
        let title = Graph::of(&text, &[]).frames.remove(0).title.replace(',', "");
        let drawn: f64 = title["all (".len()..].split(' ').next().unwrap().parse().unwrap();
        assert!((drawn - total).abs() < 1e-6, "{}: {title}", file.display());
    }
}

#[test]
fn zoom_search_tooltips_and_keys_work_in_a_browser() {
    let Some(mut browser) = Browser::start().or_else(|| skip("chromium")) else { return };
    let scratch = Scratch::new();
    // Taller than the window, so the root is in view only after scrolling.
    let deep = ";deep".repeat(60);
    fs::write(
        scratch.path("in"),
        format!("main;heavy;spin;spin 60\nmain;heavy{deep} 15\nmain;{HOSTILE};spin 25\n"),
    )
    .unwrap();
    scratch.tison(&["flamegraph", "in", "-o", "graph.svg"]).success();
    let [hostile, heavy] =
        [3, 5].map(|nth| format!("document.querySelector('#frames g:nth-of-type({nth}) rect')"));
    let percent = |browser: &mut Browser, rect: &str| {
        browser.evaluate(&format!("Math.round({rect}.getBoundingClientRect().width / document.querySelector('g rect').getBoundingClientRect().width * 100)"))
    };
    let text = |browser: &mut Browser, id: &str| {
        browser.evaluate(&format!("document.getElementById('{id}').textContent"))
    };

    for (width, with_scripts) in [(500, false), (1900, true)] {
        browser.open(&scratch.path("graph.svg"), width, with_scripts);
        let drawn = browser.evaluate(&format!("{heavy}.getBoundingClientRect().width"));
        assert!(
            (0.70..0.75).contains(&(drawn.as_f64().unwrap() / f64::from(width))),
            "{drawn} of {width}"
        );
    }

    browser.hover(&hostile);
    assert_eq!(text(&mut browser, "tooltip"), format!("{HOSTILE}25 samples, 25.00%"));
    browser.click(&heavy);
    assert_eq!([&heavy, &hostile].map(|rect| percent(&mut browser, rect)), [100, 0]);
    browser.click("document.getElementById('reset')");
    assert_eq!([&heavy, &hostile].map(|rect| percent(&mut browser, rect)), [75, 25]);

    // Recursion counts once.
    "/^SP.n".chars().for_each(|key| browser.press(&key.to_string()));
    assert_eq!(text(&mut browser, "matched"), "Matched: 0.00%");
    ["Enter", "i"].into_iter().for_each(|key| browser.press(key));
    assert_eq!(text(&mut browser, "matched"), "Matched: 85.00%");
    assert_eq!(browser.evaluate("document.querySelectorAll('.match').length"), 3);
    ["/", "("].into_iter().for_each(|key| browser.press(key));
    assert_eq!(text(&mut browser, "matched"), "Not a regular expression");

    ["Escape", "ArrowUp", "ArrowUp", "ArrowUp", "ArrowLeft", "Enter"]
        .into_iter()
        .for_each(|key| browser.press(key));
    assert_eq!(percent(&mut browser, &hostile), 100);
    browser.press("Escape");
    assert_eq!(percent(&mut browser, &hostile), 25);
}

#[test]
fn a_graph_that_is_shown_before_its_script_has_loaded_fills_the_window() {
    let Some(mut browser) = Browser::start().or_else(|| skip("chromium")) else { return };
    let scratch = Scratch::new();
    let lines = (0..1000).map(|branch| format!("main;f{branch}{} 1\n", ";deep".repeat(10)));
    fs::write(scratch.path("in"), lines.collect::<String>()).unwrap();
    scratch.tison(&["flamegraph", "in", "-o", "graph.svg"]).success();
    browser.open(&scratch.path("graph.svg"), 1900, true);
    let drawn = browser.evaluate("document.querySelector('g rect').getBoundingClientRect().width");
    assert!(drawn.as_f64().unwrap() > 1800.0, "{drawn}");
}

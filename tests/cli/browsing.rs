//! The browser in a real terminal.

use crate::support::Scratch;
use crate::terminal::Terminal;

/// The end of the table's key line.
const TABLE: &str = "q quit";

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    scratch.tison(&["record", "-g", "-e", "cpu-clock:u", "./split", "200"]).success();
    scratch
}

/// The first percentage on the first line that has `text`.
#[track_caller]
fn share(screen: &str, text: &str) -> f64 {
    let mut lines = screen.lines().filter(|line| line.contains(text));
    let figure = |line: &str| line.split_once('%')?.0.rsplit(' ').next()?.parse().ok();
    lines.find_map(figure).unwrap_or_else(|| panic!("no share of {text} in\n{screen}"))
}

#[test]
fn the_hot_function_its_callers_and_its_line_are_found() {
    let scratch = recorded();
    let Some(terminal) = Terminal::open(&scratch, 80, 24) else { return };
    terminal.run("$TISON report");
    terminal.wait_for(TABLE);
    terminal.press(&["s", "<"]);
    let screen = terminal.wait_for("← light");
    let first = screen.lines().find(|line| line.contains('%') && !line.contains('!')).unwrap();
    assert!(first.contains("spin") && share(first, "spin") > 95.0, "{screen}");
    assert!((60.0..90.0).contains(&share(&screen, "← heavy")), "{screen}");

    terminal.press(&["a"]);
    terminal.wait_for("scalar, integer");
    terminal.press(&["s"]);
    let screen = terminal.wait_for("no source");
    assert!(share(&screen, "for (long step = 0;") > 95.0, "{screen}");

    terminal.press(&["q", "f"]);
    terminal.wait_for("▏heavy");
    terminal.press(&["q", "q"]);
    assert_eq!(terminal.wait_restored(), 0);
}

#[test]
fn annotate_opens_the_function_and_follows_a_call() {
    let scratch = recorded();
    let Some(terminal) = Terminal::open(&scratch, 100, 30) else { return };
    terminal.run("$TISON annotate spin");
    terminal.wait_for("perf.data › spin");
    terminal.press(&["c", "Up", "a"]);
    terminal.wait_for("spin(3 * steps);");
    terminal.write("/<spin>");
    terminal.press(&["Enter", "Enter"]);
    terminal.wait_for("sink += step");
    terminal.press(&["Left"]);
    terminal.wait_for("spin(3 * steps);");
    terminal.press(&["C-c"]);
    assert_eq!(terminal.wait_restored(), 0);
}

#[test]
fn it_follows_the_window_and_gives_the_terminal_back() {
    let scratch = recorded();
    let Some(terminal) = Terminal::open(&scratch, 80, 24) else { return };
    terminal.run("cat perf.data | $TISON report -i -");
    terminal.wait_for(TABLE);
    terminal.resize(3, 2);
    terminal.press(&["E", "f", "End"]);
    terminal.resize(150, 40);
    terminal.wait_until("a wide graph", |screen| {
        let heading = screen.lines().next().unwrap_or_default();
        heading.contains("flame graph")
            && heading.chars().count() > 140
            && screen.lines().count() == 40
    });
    terminal.press(&["C-z"]);
    terminal.wait_for("Stopped");
    terminal.wait_restored();
    terminal.run("fg");
    terminal.wait_for("flame graph");
    terminal.press(&["q"]);
    terminal.wait_for(TABLE);
    terminal.press(&["C-c"]);
    assert_eq!(terminal.wait_restored(), 0);

    for (signal, number) in [("TERM", 15), ("HUP", 1)] {
        terminal.run("sh -c 'echo $$ >pid; exec $TISON report'");
        terminal.wait_for(TABLE);
        scratch.shell(&format!("kill -{signal} $(cat pid)")).success();
        assert_eq!(terminal.wait_restored(), 128 + number);
    }
}

#[test]
fn plainer_terminals_get_plainer_output() {
    let scratch = recorded();
    let Some(terminal) = Terminal::open(&scratch, 80, 24) else { return };
    for (variable, has_colours, is_ascii) in
        [("", true, false), ("NO_COLOR=1", false, false), ("LC_ALL=C", true, true)]
    {
        terminal.run(&format!("{variable} $TISON report"));
        terminal.wait_for(TABLE);
        terminal.press(&["f"]);
        terminal.wait_for("q back");
        let screen = terminal.styled_screen();
        assert!(screen.contains("heavy"), "{screen}");
        assert_eq!(
            (screen.contains("8;5;"), screen.is_ascii()),
            (has_colours, is_ascii),
            "{screen}"
        );
        terminal.press(&["C-c"]);
        assert_eq!(terminal.wait_restored(), 0);
    }
    for start in ["TERM=dumb $TISON report --tui", "$TISON report --stdio"] {
        terminal.run(&format!("clear; PAGER= {start} -g none --percent-limit 50"));
        terminal.wait_for("# Children");
        assert_eq!(terminal.wait_restored(), 0);
    }
}

#[test]
fn control_bytes_in_a_name_stay_text_and_damage_is_told() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    let hostile = "./\x1b]2;hacked\x07";
    std::fs::rename(scratch.path("split"), scratch.path(hostile)).unwrap();
    scratch.tison(&["record", "-g", "-e", "cpu-clock:u", hostile, "100"]).success();
    let Some(terminal) = Terminal::open(&scratch, 160, 24) else { return };
    terminal.run("$TISON report");
    terminal.wait_for(r"\x1b]2;hacked\x07");
    terminal.press(&["s", "d", "t", "a"]);
    terminal.wait_for(r"(\x1b]2;hacked\x07) › spin");
    terminal.press(&["C-c"]);
    assert_eq!(terminal.wait_restored(), 0);
    assert_ne!(terminal.variable("pane_title"), "hacked");

    terminal.run("head -c 12000 perf.data >cut; $TISON report -i cut");
    terminal.wait_for("! Only the start was read");
    terminal.press(&["q"]);
    assert_eq!(terminal.wait_restored(), 1);
    assert!(terminal.screen().contains("tison: error: cut:"));
}

#[test]
fn a_job_shows_its_slow_rank_and_zooms_into_it() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    let record = "export SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID
        cp split slow
        for SLURM_PROCID in 0 2; do $TISON record -g -e cpu-clock:u ./split 30; done
        SLURM_PROCID=1 $TISON record -g -e cpu-clock:u ./slow 300";
    scratch.shell(record).success();
    let Some(terminal) = Terminal::open(&scratch, 120, 30) else { return };
    terminal.run("$TISON report");
    assert!(terminal.wait_for("r ranks").contains("split"));
    terminal.press(&["r"]);
    terminal.wait_for("3 ranks on");
    terminal.press(&["Enter"]);
    terminal.wait_until("rank 1 alone", |it| {
        it.contains("› rank 1") && it.contains("slow") && !it.contains("split")
    });
    terminal.press(&["Escape"]);
    terminal.wait_until("the job", |it| !it.contains("› rank 1") && it.contains("split"));
    terminal.press(&["q"]);
    terminal.wait_restored();

    terminal.run("clear; $TISON annotate");
    terminal.wait_for("hottest");
    terminal.press(&["r"]);
    terminal.wait_for("3 ranks on");
    terminal.press(&["Enter"]);
    terminal.wait_until("rank 1 alone", |it| it.contains("› rank 1") && !it.contains("split"));
}

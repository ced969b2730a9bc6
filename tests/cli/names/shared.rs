//! Code that several functions share.

use super::Bench;
use crate::support::tool;

const ALL_THREE: &str = "_a / never_called / wanted [shared code]";

#[test]
fn folded_code_is_named_after_its_call_site_or_after_all_its_functions() {
    let (Some(_), Some(_)) = (tool("ld.lld"), tool("mold")) else { return };
    let bench = Bench::new();
    for linker in ["gold", "lld", "mold"] {
        let build = "gcc -O2 -g -fno-ipa-icf -ffunction-sections -Wl,--icf=all $P/twins.c -o twins";
        bench.run(&format!("{build} -fuse-ld={linker}"));

        bench.run("tison record -e task-clock:u -g ./twins pointer");
        bench.stacks().has(&[&format!(";main;{ALL_THREE} ")], 0.8);
        let report = bench.run("tison record -e task-clock:u ./twins; tison report -s sym");
        assert!(report.contains(ALL_THREE), "{linker}: {report}");

        // The recording alone must tell.
        bench.run("tison record -e task-clock:u -g ./twins; rm twins");
        bench.stacks().has(&[";main;wanted "], 0.8).lacks(&["never_called"]);
        let script = bench.run("tison script -F ip,sym");
        assert!(script.contains(" wanted\n") && !script.contains("shared"), "{linker}: {script}");
    }
}

#[test]
fn the_c_library_s_second_names_are_not_taken_for_other_functions() {
    let bench = Bench::new();
    bench.run(
        "echo '#include <stdlib.h>
               int main() { for (int i = 0; i < 1e7; i++) free(malloc(strtol(\"9\", 0, 10))); }' |
             gcc -fno-builtin -xc - -o app
         tison record -e task-clock:u -g ./app",
    );
    bench.stacks().has(&[";main;free"], 0.01).lacks(&["[shared code]"]);
}

#[test]
fn a_static_function_that_the_compiler_merged_is_not_called_after_its_twin() {
    let bench = Bench::new();
    bench.run(
        "body='(long n) { long s = 0; for (long i = 0; i < n; i++) s = s * 31 + (i ^ s >> 3); return s; }'
         echo \"__attribute__((noinline)) long never $body
               static __attribute__((noinline)) long hot $body
               int main(int c, char **v) { return c > 5 ? never(c) + 1 : hot(c * 100000000L) == 7; }\" |
             gcc -O2 -g -xc - -o app
         tison record -e task-clock:u -g ./app",
    );
    bench.stacks().has(&[";main;hot"], 0.8).lacks(&[";main;never"]);
}

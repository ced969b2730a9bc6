//! The names that threads and symbols have in folded text.

use tison_profile::{INFERRED, ThreadState, printable};

use crate::builder::Builder;
use crate::origin::{file_name, is_bpf, kind_of_module};
use crate::{Kind, Options, ThreadLabel};

/// What perf prints for a symbol or a module that it does not know.
pub(crate) const UNKNOWN: &str = "[unknown]";

/// A symbol at an address, as `perf script` shows it, in printable characters.
pub(crate) struct Symbol<'a> {
    pub address: &'a str,
    pub name: &'a str,
    /// A path, `inlined`, or empty when it is not given.
    pub module: &'a str,
    /// The kind of code, when more than the path is known.
    pub kind: Option<Kind>,
}

/// Whether a thread's symbols are taken for Java's, whose class names lose their leading `L`.
pub(crate) fn is_java(comm: &[u8]) -> bool {
    comm.starts_with(b"java")
}

/// The kind that a name in folded text claims.
pub(crate) fn kind_of_name(name: &str) -> Kind {
    match name.as_bytes() {
        [.., b'_', b'[', b'k', b']'] => Kind::Kernel,
        [.., b'_', b'[', b'j', b']'] => Kind::Jit,
        [.., b'_', b'[', b'i', b']'] => Kind::Inlined,
        b"[unknown]" | b"[truncated]" | b"-" | b"--" => Kind::Unknown,
        _ if name.ends_with(".py)") => Kind::Python,
        _ if name.starts_with("[unknown <") => Kind::Unknown,
        _ if name.ends_with(INFERRED) => Kind::Inferred,
        _ => kind_of_state(name).unwrap_or(Kind::Unmarked),
    }
}

fn kind_of_state(name: &str) -> Option<Kind> {
    ThreadState::of_frame(name).map(|(state, _)| Kind::State(state.group()))
}

impl Builder<'_> {
    /// The frame at the root of a thread's stacks.
    pub fn thread_frame(
        &mut self,
        label: ThreadLabel,
        comm: &str,
        pid: Option<i32>,
        tid: Option<i32>,
    ) -> u32 {
        let id = |id: Option<i32>| id.map_or("?".to_owned(), |id| id.to_string());
        let comm = self.root_name(comm);
        let name = match label {
            ThreadLabel::Name if comm.is_empty() => UNKNOWN.to_owned(),
            ThreadLabel::Name => comm,
            ThreadLabel::Pid => format!("{comm}-{}", id(pid)),
            ThreadLabel::Tid => format!("{comm}-{}/{}", id(pid), id(tid)),
        };
        self.frame(&name, Kind::Thread)
    }

    /// The frame that `command_lines` asks for.
    pub fn process_frame(&mut self, command_line: Option<&str>) -> u32 {
        let name = self.root_name(command_line.unwrap_or(UNKNOWN));
        self.frame(&name, Kind::Thread)
    }

    /// Many files have a `<module>` or a `run`, so the file is part of the name.
    pub fn python_frame(&mut self, name: &str, file: Option<&str>) -> u32 {
        let file = file.map(|file| format!(" ({file})")).unwrap_or_default();
        let name = printable(&format!("{name}{file}")).into_owned();
        self.frame(
            &if self.options.keeps_names { name } else { name.replace(';', ":") },
            Kind::Python,
        )
    }

    fn root_name(&self, name: &str) -> String {
        let name = printable(name.trim_matches(' ')).into_owned();
        if self.options.keeps_names { name } else { name.replace(' ', "_").replace(';', ":") }
    }

    /// Appends a symbol's frames to `stack`, outermost first.
    pub fn push_symbol(&mut self, symbol: &Symbol, java: bool, stack: &mut Vec<u32>) {
        let by_path = kind_of_module(symbol.module);
        let mark = match by_path {
            // The FlameGraph scripts and inferno both mark the vDSO, and not BPF programs.
            Kind::Library if self.options.mark_kernel && symbol.module == "[vdso]" => "_[k]",
            Kind::Kernel if self.options.mark_kernel && !is_bpf(symbol.module) => "_[k]",
            Kind::Jit if self.options.mark_jit => "_[j]",
            _ => "",
        };
        let mut kind = symbol.kind.unwrap_or(by_path);
        if symbol.name.ends_with(INFERRED) {
            kind = Kind::Inferred;
        }
        if symbol.name == UNKNOWN {
            let name = stand_in(symbol, self.options) + mark;
            let kind = if kind == Kind::Unmarked { Kind::Unknown } else { kind };
            return stack.push(self.frame(&name, kind));
        }
        if symbol.name == "[truncated]" {
            return stack.push(self.frame(symbol.name, Kind::Unknown));
        }
        if let Some(kind) = kind_of_state(symbol.name) {
            let separator = if self.options.keeps_names { ";" } else { ":" };
            return stack.push(self.frame(&symbol.name.replace(';', separator), kind));
        }
        // Java's perf maps spell inlining `outer->inner`. Elsewhere an arrow is part of the name.
        // A recording's names are those of `report`, which does not split them.
        let keeps_names = self.options.keeps_names;
        let is_from_report = keeps_names && symbol.kind.is_some();
        let has_inlining =
            by_path == Kind::Jit && !is_from_report && !symbol.name.contains("operator->");
        let spell = |name: &str| if keeps_names { name.to_owned() } else { tidy(name, java) };
        let mut parts = symbol.name.splitn(if has_inlining { usize::MAX } else { 1 }, "->");
        stack.extend(parts.next().map(|outer| self.frame(&(spell(outer) + mark), kind)));
        stack.extend(parts.map(|inner| self.frame(&(spell(inner) + "_[i]"), Kind::Inlined)));
    }
}

/// The name of an address that has none: its module's, in brackets.
fn stand_in(symbol: &Symbol, options: &Options) -> String {
    let module = match symbol.module {
        "" | UNKNOWN => "unknown".to_owned(),
        path if options.keeps_names => file_name(path).trim_matches(['[', ']']).to_owned(),
        path => file_name(path).replace(';', ":"),
    };
    if options.addresses {
        format!("[{module} <{}>]", symbol.address)
    } else {
        format!("[{module}]")
    }
}

/// A name without its parameters and quotes, and without the separator of frames.
fn tidy(name: &str, java: bool) -> String {
    if let Some(function) = name.strip_suffix(INFERRED) {
        return tidy(function.trim_end_matches(INFERRED), java) + INFERRED;
    }
    let mut name = without_parameters(name);
    if java && name.contains('/') {
        name = name.strip_prefix('L').unwrap_or(name);
    }
    let mut name = name.to_owned();
    if memchr::memchr3(b';', b'"', b'\'', name.as_bytes()).is_some() {
        name = name.replace(';', ":").replace(['"', '\''], "");
    }
    name
}

/// Drops the parameter list that ends a name. Any other parenthesis is part of the name.
fn without_parameters(name: &str) -> &str {
    let bytes = name.as_bytes();
    if memchr::memchr(b'(', bytes).is_none() {
        return name;
    }
    let mut depth = 0usize;
    let mut list = None;
    let mut at = 0;
    while at < bytes.len() {
        let (before, rest) = bytes.split_at(at);
        if before.ends_with(b"operator")
            && let sign @ 1.. = operator_length(rest)
        {
            at += sign;
            continue;
        }
        match rest[0] {
            b'(' if depth == 0 => {
                let follows_name = !matches!(before.last(), None | Some(b' ' | b'.' | b':'));
                list = follows_name.then_some(at);
                depth = 1;
            }
            b'(' | b'<' | b'{' => depth += 1,
            b'>' if before.ends_with(b"-") => {}
            b')' | b'>' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
        if depth == 0
            && let Some(start) = list.take()
            && ends_signature(&bytes[at..])
        {
            return &name[..start];
        }
    }
    // Java's agents cut long signatures, which leaves the list open.
    list.map_or(name, |start| &name[..start])
}

/// The length of the sign in `operator()`, `operator<<` or `operator->`.
fn operator_length(text: &[u8]) -> usize {
    if text.starts_with(b"()") {
        return 2;
    }
    text.iter().take_while(|byte| b"<>=-".contains(byte)).count()
}

/// Whether `rest` may follow a function's parameters: C++ qualifiers, or a Java return type.
fn ends_signature(rest: &[u8]) -> bool {
    let qualifiers: [&[u8]; 5] = [b"const", b"volatile", b"&", b"&&", b"noexcept"];
    match rest {
        [] | [b'B' | b'C' | b'D' | b'F' | b'I' | b'J' | b'S' | b'V' | b'Z'] => true,
        [b'L' | b'[', ..] => !rest.contains(&b' '),
        [b' ', words @ ..] => (words.split(|&byte| byte == b' '))
            .take_while(|&word| word != b"[clone")
            .all(|word| qualifiers.contains(&word)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::without_parameters;

    #[test]
    fn a_final_parameter_list_is_dropped() {
        for (full, short) in [
            ("ns::f(int, void (*)(int)) const &", "ns::f"),
            ("f(int) [clone .isra.0]", "f"),
            ("run<(mode)0>::step(int)", "run<(mode)0>::step"),
            ("(anonymous namespace)::f(int)", "(anonymous namespace)::f"),
            ("operator<<(std::ostream&, A<int> const&)", "operator<<"),
            ("A::operator->() const", "A::operator->"),
            (
                "f(int)::{lambda(int)#1}::operator()(int) const",
                "f(int)::{lambda(int)#1}::operator()",
            ),
            ("La/B;.write([BI)La/C;", "La/B;.write"),
            ("La/B;.write(La/Cut", "La/B;.write"),
        ] {
            assert_eq!(without_parameters(full), short);
        }
    }

    #[test]
    fn other_parentheses_are_part_of_the_name() {
        for name in [
            "std::function<void(int&)>::operator()",
            "f() const::{lambda()#1}::_FUN",
            "ns::(anonymous namespace)::f",
            "net/http.(*conn).serve",
            "<fn(u8) -> u8 as a::Call<(u8,)>>::call",
            "py::main:/srv/app(v2)/main.py",
            "render (app.js:12)",
        ] {
            assert_eq!(without_parameters(name), name);
        }
    }
}

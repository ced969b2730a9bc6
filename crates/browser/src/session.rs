//! Taking over the terminal, waiting for keys, and giving it back whatever happens.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{panic, thread};

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::{cursor, execute, style, terminal};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};
use rustix::process::{Signal, kill_current_process_group};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::{Handle, Signals};

use crate::app::App;
use crate::feed::Input;
use crate::look::Look;
use crate::{Feed, Settings, Waker};

/// A feed that took this long may have drawn a progress bar over the screen.
const SLOW: Duration = Duration::from_millis(500);
/// For a terminal that does not tell its size, as on a serial line.
const USUAL_SIZE: (u16, u16) = (80, 24);

/// Why the browser closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The user left it, with `q` or Ctrl-C.
    Quit,
    /// This signal came. The process should tidy up and end.
    Signal(i32),
}

/// Whether standard output is a terminal that can show the browser, and there are keys to read.
pub fn is_available() -> bool {
    let can_draw = std::env::var_os("TERM").is_some_and(|it| !it.is_empty() && it != "dumb");
    let has_keys = || io::stdin().is_terminal() || File::open("/dev/tty").is_ok();
    io::stdout().is_terminal() && can_draw && has_keys()
}

/// Shows the feed until the user leaves or SIGINT, SIGTERM, SIGHUP or SIGQUIT comes. The terminal
/// is as before when it returns. Print nothing meanwhile.
pub fn browse(feed: &mut dyn Feed, settings: Settings) -> io::Result<Ending> {
    let (sender, inputs) = mpsc::channel();
    feed.start(Waker(sender.clone()));
    let ends_on_sigquit = !settings.leaves_sigquit;
    let mut app = App::new(feed, settings, Look::of(|name| std::env::var(name).ok()));
    let _listeners = Listeners::start(&sender, ends_on_sigquit)?;
    // Dropped before the listeners are, so that their last event finds nobody.
    let inputs = inputs;
    let mut screen = Screen::open()?;
    let ending = run(&mut app, &mut screen, &inputs);
    // A terminal that has hung up fails every call, perhaps before the signal comes.
    ending.or_else(|error| match io::stdout().is_terminal() {
        true => Err(error),
        false => Ok(Ending::Signal(SIGHUP)),
    })
}

fn run(app: &mut App, screen: &mut Screen, inputs: &Receiver<Input>) -> io::Result<Ending> {
    app.prepare();
    screen.draw(app)?;
    while let Ok(first) = inputs.recv() {
        let start = Instant::now();
        let mut is_woken = false;
        // Keys that came together cost one frame.
        for input in std::iter::once(first).chain(inputs.try_iter()) {
            match input {
                Input::Wake => is_woken = true,
                Input::Signal(SIGCONT) => screen.take()?,
                Input::Signal(signal) => return Ok(Ending::Signal(signal)),
                Input::Terminal(event) => match event? {
                    Event::Key(key) if is_control(key, 'z') => screen.suspend()?,
                    Event::Key(key) if is_control(key, 'l') => screen.clear()?,
                    Event::Key(key) if is_control(key, 'c') || app.press(key).is_break() => {
                        return Ok(Ending::Quit);
                    }
                    Event::Resize(..) => screen.clear()?,
                    _ => {}
                },
            }
        }
        if is_woken {
            app.refresh();
        }
        screen.draw(app)?;
        if start.elapsed() > SLOW {
            screen.clear()?;
            screen.draw(app)?;
        }
    }
    Ok(Ending::Quit)
}

fn is_control(key: KeyEvent, letter: char) -> bool {
    key.modifiers.contains(KeyModifiers::CONTROL) && key.code == KeyCode::Char(letter)
}

/// The threads that wait for keys and for signals.
struct Listeners(Handle);

impl Listeners {
    fn start(sender: &Sender<Input>, ends_on_sigquit: bool) -> io::Result<Self> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGCONT])?;
        if ends_on_sigquit {
            signals.add_signal(SIGQUIT)?;
        }
        let handle = signals.handle();
        let keys = sender.clone();
        let caught = sender.clone();
        // This makes crossterm listen for changes of size before the size is first read.
        event::poll(Duration::ZERO)?;
        thread::Builder::new()
            .spawn(move || signals.forever().try_for_each(|it| caught.send(Input::Signal(it))))?;
        thread::Builder::new().spawn(move || {
            let mut is_open = true;
            while is_open {
                let event = event::read();
                is_open = event.is_ok() & keys.send(Input::Terminal(event)).is_ok();
            }
        })?;
        Ok(Self(handle))
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        self.0.close();
        // Wakes the reader of keys, which would otherwise take the next one from the shell.
        let _ = signal_hook::low_level::raise(SIGWINCH);
    }
}

/// The terminal, in raw mode and on its alternate screen for as long as this lives.
struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    is_taken: Arc<AtomicBool>,
}

impl Screen {
    fn open() -> io::Result<Self> {
        let is_taken = Arc::new(AtomicBool::new(false));
        // A panic's message would vanish with the alternate screen.
        let in_hook = Arc::clone(&is_taken);
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |about| {
            give_back(&in_hook);
            report(about);
        }));
        let mut screen = Self { terminal: blank_terminal()?, is_taken };
        screen.take()?;
        Ok(screen)
    }

    fn take(&mut self) -> io::Result<()> {
        // While the process was stopped, a shell may have changed the modes.
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        if !self.is_taken.swap(true, Ordering::SeqCst) {
            execute!(io::stdout(), terminal::EnterAlternateScreen)?;
        }
        self.clear()
    }

    fn clear(&mut self) -> io::Result<()> {
        self.terminal = blank_terminal()?;
        execute!(io::stdout(), cursor::Hide, terminal::Clear(terminal::ClearType::All))
    }

    /// Where no shell could resume the process, as under `ssh -t`, the kernel drops the signal.
    fn suspend(&mut self) -> io::Result<()> {
        give_back(&self.is_taken);
        kill_current_process_group(Signal::TSTP)?;
        self.take()
    }

    fn draw(&mut self, app: &mut App) -> io::Result<()> {
        if !self.is_taken.load(Ordering::SeqCst) {
            return Err(io::Error::other("another thread failed, and the browser closed"));
        }
        // `Terminal::draw` would hide the cursor, and then print an error if it cannot show it.
        app.draw(self.terminal.current_buffer_mut());
        self.terminal.flush()?;
        self.terminal.swap_buffers();
        io::Write::flush(self.terminal.backend_mut())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back(&self.is_taken);
    }
}

fn blank_terminal() -> io::Result<Terminal<CrosstermBackend<BufWriter<Stdout>>>> {
    let size = rustix::termios::tcgetwinsize(io::stdout())?;
    let told = Some((size.ws_col, size.ws_row)).filter(|&(width, height)| width > 0 && height > 0);
    let (width, height) = told.unwrap_or(USUAL_SIZE);
    let viewport = Viewport::Fixed(Rect::new(0, 0, width, height));
    let output = BufWriter::with_capacity(1 << 16, io::stdout());
    Terminal::with_options(CrosstermBackend::new(output), TerminalOptions { viewport })
}

fn give_back(is_taken: &AtomicBool) {
    // If these fail, the terminal is gone.
    if is_taken.swap(false, Ordering::SeqCst) {
        let plain = style::SetAttribute(style::Attribute::Reset);
        let _ = execute!(io::stdout(), plain, terminal::LeaveAlternateScreen, cursor::Show);
    }
    let _ = terminal::disable_raw_mode();
}

//! One producer, several workers, and a collector that sees their results in order.

use std::ops::ControlFlow;
use std::thread;

use crossbeam_channel::bounded;

/// The serial stages cannot feed more, and each holds a few megabytes of input.
const MOST_WORKERS: usize = 8;

/// Runs `produce` and the workers on threads of their own, and `collect` on this one.
///
/// The function that `produce` gets returns false once `collect` has asked to stop.
pub(crate) fn run<Input: Send, Output: Send, Produced: Send, Work: FnMut(Input) -> Output>(
    most_workers: usize,
    produce: impl FnOnce(&mut dyn FnMut(Input) -> bool) -> Produced + Send,
    new_worker: impl Fn() -> Work + Sync,
    mut collect: impl FnMut(Output) -> ControlFlow<()>,
) -> Produced {
    let count = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS));
    let count = count.min(most_workers).max(1);
    thread::scope(|scope| {
        // Inputs are dealt out in turn, so taking outputs in turn restores their order.
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        for _ in 0..count {
            let (send_input, receive_input) = bounded(2);
            let (send_output, receive_output) = bounded(2);
            let new_worker = &new_worker;
            scope.spawn(move || {
                let mut results = receive_input.into_iter().map(new_worker());
                results.try_for_each(|output| send_output.send(output))
            });
            inputs.push(send_input);
            outputs.push(receive_output);
        }
        let producer = scope.spawn(move || {
            let mut turns = inputs.iter().cycle();
            produce(&mut |input| turns.next().is_some_and(|worker| worker.send(input).is_ok()))
        });
        let mut results = outputs.iter().cycle().map_while(|worker| worker.recv().ok());
        let _ = results.try_for_each(&mut collect);
        drop(outputs);
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

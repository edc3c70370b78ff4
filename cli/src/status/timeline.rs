//! `keelson status --timeline`: a bar for each task of the last change, and for each of its steps.

use console::style;
use jiff::{SignedDuration, Timestamp};
use keelson_model::timeline::{Period, Timeline};
use keelson_planner::tasks;

use crate::output::seconds;

const COLUMNS: usize = 40;
/// Shorter steps would only crowd the picture.
const SHORTEST_SHARE: f64 = 0.005;

pub fn lines(timeline: &Timeline, now: Timestamp) -> Vec<String> {
    let whole = Period { from: timeline.started_at, to: timeline.finished_at.unwrap_or(now) };
    let share = |length: SignedDuration| length.as_secs_f64() / whole.length().as_secs_f64().max(f64::EPSILON);
    let row = |period: Period, mark: &str| {
        let column = |at: Timestamp| (share(at.duration_since(whole.from)) * COLUMNS as f64).round() as usize;
        let first = column(period.from).min(COLUMNS - 1);
        let bar = " ".repeat(first) + &mark.repeat(column(period.to).clamp(first + 1, COLUMNS) - first);
        format!(
            "{:>9} {:>9}  {bar:COLUMNS$}",
            seconds(period.from.duration_since(whole.from)),
            seconds(period.length())
        )
    };
    let ending = if timeline.finished_at.is_some() { "was done after" } else { "has been under way for" };
    let mut lines = vec![format!("The change of {:.0} {ending} {}.", whole.from, seconds(whole.length()))];
    lines.extend(
        (timeline.omitted_tasks > 0).then(|| format!("Its first {} tasks are left out.", timeline.omitted_tasks)),
    );
    lines
        .extend((!timeline.tasks.is_empty()).then(|| style(format!("{:>9} {:>9}", "start", "time")).dim().to_string()));
    for task in &timeline.tasks {
        let text =
            format!("{}  {}: {}", row(task.effort.period, "█"), tasks::of(task.step).worker.name(), task.description);
        lines.push(if task.failed { style(format!("{text} (failed)")).red().to_string() } else { text });
        let steps = task.effort.activities.iter().filter(|step| share(step.period.length()) >= SHORTEST_SHARE);
        lines.extend(steps.map(|step| style(format!("{}    {}", row(step.period, "░"), step.text)).dim().to_string()));
    }
    if timeline.finished_at.is_none() {
        lines.push("A task shows once it has ended; `keelson status` shows the others.".to_owned());
    } else if timeline.omitted_tasks == 0 {
        let idle = whole.length().saturating_sub(timeline.worked());
        lines.push(format!("No worker worked for {} ({:.1}%).", seconds(idle), 100.0 * share(idle)));
    }
    lines
}

#[cfg(test)]
mod tests {
    use keelson_model::{
        timeline::{Effort, TimedTask},
        work::Step,
    };

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn drawn(timeline: &Timeline) -> String {
        console::set_colors_enabled(false);
        lines(timeline, at(80)).join("\n")
    }

    #[test]
    fn each_task_and_step_stands_where_it_ran() {
        let mut timeline = Timeline::starting_at(at(0));
        for (step, from, to) in [(Step::Init, 2, 30), (Step::Label, 40, 40)] {
            let mut effort = Effort::of(Period { from: at(from), to: at(to) });
            effort.note("run kubeadm", Period { from: at(to.min(from + 8)), to: at(to) });
            timeline.add(TimedTask { step, description: format!("{step} one"), failed: step == Step::Label, effort });
        }
        assert!(drawn(&timeline).contains("under way for 80.0 s") && !drawn(&timeline).contains("No worker"));
        timeline.finished_at = Some(at(40));
        let expected = "The change of 1970-01-01T00:00:00Z was done after 40.0 s.
    start      time
    2.0 s    28.0 s    ████████████████████████████            kube-eleven: initialise one
   10.0 s    20.0 s            ░░░░░░░░░░░░░░░░░░░░              run kubeadm
   40.0 s     0.0 s                                         █  kuber: label one (failed)
No worker worked for 12.0 s (30.0%).";
        assert_eq!(drawn(&timeline), expected);
        timeline.finished_at = Some(at(0));
        assert!(drawn(&timeline).contains("done after 0.0 s"));
    }
}

//! Shows a changing status: redrawn in place on a terminal, and as a log of new lines in a pipe.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use console::Term;
use futures::{Stream, StreamExt};

use super::{Layout, View, bundles::BundleView};
use crate::output;

/// The ages of waits grow while nothing else changes.
const REDRAW: Duration = Duration::from_secs(1);

pub struct Screen {
    terminal: Term,
    layout: Layout,
    views: Vec<View>,
    bundles: Vec<BundleView>,
    rows_drawn: usize,
    last_news: BTreeSet<String>,
}

impl Screen {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            terminal: Term::stdout(),
            views: Vec::new(),
            bundles: Vec::new(),
            rows_drawn: 0,
            last_news: BTreeSet::new(),
        }
    }

    /// Waits for the next change, and keeps the screen fresh meanwhile.
    pub async fn next<T>(&mut self, changes: &mut (impl Stream<Item = T> + Unpin)) -> Result<Option<T>> {
        loop {
            match tokio::time::timeout(REDRAW, changes.next()).await {
                Ok(views) => return Ok(views),
                Err(_) => self.draw()?,
            }
        }
    }

    pub fn show(&mut self, views: Vec<View>) -> Result<()> {
        let gone = self
            .views
            .iter()
            .filter(|old| !views.iter().any(|new| (&new.namespace, &new.name) == (&old.namespace, &old.name)));
        for view in gone.filter(|_| !self.terminal.is_term()) {
            output::print(format_args!("{}/{}  Deleted", view.namespace, view.name))?;
        }
        self.views = views;
        self.draw()
    }

    /// They are drawn below the manifests that are shown next.
    pub fn set_bundles(&mut self, bundles: Vec<BundleView>) {
        self.bundles = bundles;
    }

    fn draw(&mut self) -> Result<()> {
        let lines = self.layout.lines(&self.views, &self.bundles);
        if !self.terminal.is_term() {
            lines
                .iter()
                .filter(|line| !self.last_news.contains(&line.news))
                .try_for_each(|line| output::print(&line.text))?;
            self.last_news = lines.into_iter().map(|line| line.news).collect();
            return Ok(());
        }
        let (height, width) = self.terminal.size();
        self.terminal.clear_last_lines(std::mem::take(&mut self.rows_drawn))?;
        for (position, line) in lines.iter().enumerate() {
            let rows = console::measure_text_width(&line.text).div_ceil(width.max(1).into()).max(1);
            // What scrolls off the top can never be cleared again.
            if self.rows_drawn + rows + 2 > height.into() {
                self.rows_drawn += 1;
                return output::print(format_args!("… {} more lines", lines.len() - position));
            }
            self.rows_drawn += rows;
            output::print(&line.text)?;
        }
        Ok(())
    }
}

//! Draws a history as SVG: faults, each node's starts, and the rate and latency of confirms, on one time axis.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{Event, History};

const LEFT: f64 = 110.0;
const PLOT_WIDTH: f64 = 1000.0;
const ROW: f64 = 17.0;
const PANEL: f64 = 140.0;
const GAP: f64 = 44.0;
const BUCKET_SECONDS: f64 = 0.25;
/// Latency is drawn from 0.1 ms to 10 s.
const DECADES: [&str; 6] = ["0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];
const NODE_COLOURS: [&str; 5] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"];

struct Picture {
    svg: String,
    seconds: f64,
    /// The top of what is drawn next.
    top: f64,
}

pub fn draw(title: &str, history: &History, nodes: usize) -> String {
    let seconds = history.last().map_or(0.0, |(at, _)| at.as_secs_f64()).ceil().max(1.0);
    let mut picture = Picture { svg: String::new(), seconds, top: 24.0 };
    picture.text(LEFT, picture.top, "start", &format!("<tspan font-size='16'>{title}</tspan>"));
    picture.faults(history);
    picture.starts(history, nodes);
    picture.rates(history);
    picture.latencies(history);
    picture.finish()
}

impl Picture {
    fn x(&self, at: Duration) -> f64 {
        LEFT + PLOT_WIDTH * at.as_secs_f64() / self.seconds
    }

    fn text(&mut self, x: f64, y: f64, anchor: &str, text: &str) {
        self.svg += &format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{text}</text>\n");
    }

    fn bar(&mut self, x: f64, y: f64, width: f64, height: f64, fill: &str) {
        self.svg +=
            &format!("<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' fill='{fill}'/>\n");
    }

    fn heading(&mut self, text: &str) {
        self.top += GAP;
        self.text(LEFT, self.top - 10.0, "start", &format!("<tspan font-weight='bold'>{text}</tspan>"));
    }

    /// A grid line, at a share of the panel's height.
    fn level(&mut self, share: f64, label: &str) {
        let y = self.top + PANEL * (1.0 - share);
        self.bar(LEFT, y, PLOT_WIDTH, 0.5, "#bbb");
        self.text(LEFT - 8.0, y + 4.0, "end", label);
    }

    fn faults(&mut self, history: &History) {
        self.heading("Faults, and the nodes that they strike");
        let mut faults = Vec::new();
        for (end, event) in history {
            if let Event::Healed { fault, began, hit } = event {
                faults.push((*began, *end, format!("{fault}{}", if *hit { "" } else { " (missed)" })));
            }
        }
        faults.sort();
        for (began, end, label) in faults {
            let (from, to) = (self.x(began), self.x(end));
            self.bar(from, self.top, (to - from).max(2.0), ROW - 4.0, "#d55e00");
            self.text(to + 6.0, self.top + 11.0, "start", &label);
            self.top += ROW;
        }
    }

    fn starts(&mut self, history: &History, nodes: usize) {
        self.heading("Starts, lost connections (grey), and exits that nobody asked for (black)");
        for (at, event) in history {
            let (node, colour, words) = match event {
                Event::Started { node } => (node, NODE_COLOURS[*node], "started"),
                Event::Disconnected { node, words } => (node, "#bbb", &**words),
                Event::GaveUp { node, words } | Event::Crashed { node, words } => (node, "black", &**words),
                _ => continue,
            };
            self.svg += &format!("<g><title>{}</title>", words.replace('&', "&amp;").replace('<', "&lt;"));
            self.bar(self.x(*at), self.top + ROW * *node as f64, 3.0, ROW - 4.0, colour);
            self.svg += "</g>";
        }
        for (colour, node) in NODE_COLOURS.iter().zip(1..=nodes) {
            self.text(
                LEFT - 8.0,
                self.top + 11.0,
                "end",
                &format!("<tspan fill='{colour}'>node {node}</tspan>"),
            );
            self.top += ROW;
        }
    }

    fn rates(&mut self, history: &History) {
        self.heading("Confirms (bars) and deliveries (line) a second");
        let mut buckets = vec![(0.0, 0.0); (self.seconds / BUCKET_SECONDS) as usize + 1];
        for (at, event) in history {
            let bucket = &mut buckets[(at.as_secs_f64() / BUCKET_SECONDS) as usize];
            match event {
                Event::Confirmed(_) => bucket.0 += 1.0 / BUCKET_SECONDS,
                Event::Delivered(_) => bucket.1 += 1.0 / BUCKET_SECONDS,
                _ => {}
            }
        }
        let peak = buckets.iter().fold(1.0, |peak: f64, rates| peak.max(rates.0).max(rates.1));
        let peak = (peak / 200.0).ceil() * 200.0;
        [0.0, 0.5, 1.0].into_iter().for_each(|share| self.level(share, &format!("{}", peak * share)));
        let (width, floor) = (PLOT_WIDTH * BUCKET_SECONDS / self.seconds, self.top + PANEL);
        let mut points = String::new();
        for (index, (confirms, deliveries)) in buckets.into_iter().enumerate() {
            let (x, height) = (LEFT + width * index as f64, PANEL * confirms / peak);
            self.bar(x, floor - height, width * 0.9, height, "#9ab");
            points += &format!("{:.1},{:.1} ", x + width / 2.0, floor - PANEL * deliveries / peak);
        }
        self.svg += &format!("<polyline points='{points}' fill='none' stroke='#222'/>\n");
        self.top = floor;
    }

    fn latencies(&mut self, history: &History) {
        self.heading("Time to confirm, by when and to which node the message was sent");
        let steps = (DECADES.len() - 1) as f64;
        DECADES.iter().zip(0..).for_each(|(label, step)| self.level(f64::from(step) / steps, label));
        let mut sent = BTreeMap::new();
        for (at, event) in history {
            match event {
                Event::Published { node, message, .. } => _ = sent.insert(message.id, (*at, *node)),
                Event::Confirmed(id) => {
                    let (since, node) = sent[id];
                    let share = (((*at - since).as_secs_f64().log10() + 4.0) / steps).clamp(0.0, 1.0);
                    self.bar(
                        self.x(since),
                        self.top + PANEL * (1.0 - share) - 1.0,
                        2.5,
                        2.5,
                        NODE_COLOURS[node],
                    );
                }
                _ => {}
            }
        }
        self.top += PANEL;
    }

    fn finish(mut self) -> String {
        let content = std::mem::take(&mut self.svg);
        let (width, height) = (LEFT + PLOT_WIDTH + 120.0, self.top + 36.0);
        self.bar(0.0, 0.0, width, height, "white");
        for second in (0..=self.seconds as u64).step_by((self.seconds / 20.0).ceil() as usize) {
            let x = self.x(Duration::from_secs(second));
            self.bar(x, 40.0, 1.0, self.top - 40.0, "#eee");
            self.text(x, self.top + 20.0, "middle", &format!("{second} s"));
        }
        let size = format!("width='{width}' height='{height}' font-family='sans-serif' font-size='12'");
        format!("<svg xmlns='http://www.w3.org/2000/svg' {size}>\n{}{content}</svg>\n", self.svg)
    }
}

// Stacked bars under a dashed line, drawn by Chart.js in the page's colours.

import { element, text } from "../shared/dom.js";
import { brief } from "./format.js";

const LONGEST_NAME = 28; // a tooltip cannot wrap

const drawn = new Map(); // from each chart to what it shows

/** `bars` and `line` have a name and a value for each label. The bar at `unfinished` is paler. */
export function plot(figures) {
  const canvas = element("canvas", { role: "img", ariaLabel: `${figures.name}. The table below has the figures.` });
  // Chart.js measures the canvas's place, so it waits until the caller has put it on the page.
  requestAnimationFrame(() => {
    forgetRemoved();
    if (canvas.isConnected) draw(canvas, figures);
  });
  return text("div", "plot", canvas);
}

function draw(canvas, figures) {
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  drawn.set(new Chart(canvas, { type: "bar", data: data(figures), options: options(figures) }), figures);
}

function forgetRemoved() {
  for (const chart of drawn.keys()) {
    if (chart.canvas.isConnected) continue;
    drawn.delete(chart);
    chart.destroy();
  }
}

/** A canvas cannot read light-dark(), so an element works the colour out. */
function colour(variable) {
  const probe = document.body.appendChild(element("i"));
  probe.style.color = `var(--${variable})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function data({ labels, bars, line, unfinished }) {
  const datasets = bars.map(({ name, values }, series) => {
    const full = colour(`series-${series}`);
    const pale = Chart.helpers.color(full).alpha(0.45).rgbString();
    return { label: name, data: values, backgroundColor: labels.map((_, at) => (at === unfinished ? pale : full)), maxBarThickness: 44, order: 1 };
  });
  if (line) {
    const ink = colour("ink");
    const look = { borderColor: ink, backgroundColor: ink, borderDash: [4, 4], borderWidth: 1, pointRadius: labels.length > 31 ? 0 : 2 };
    datasets.push({ type: "line", label: line.name, data: line.values, stack: "line", ...look });
  }
  return { labels, datasets };
}

function options({ titles, format }) {
  const ticks = { color: colour("faint") };
  const shortened = (name) => (name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name);
  const callbacks = {
    title: ([{ dataIndex }]) => titles[dataIndex],
    label: ({ dataset, raw }) => ` ${shortened(dataset.label)}: ${format(raw)}`,
  };
  return {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    plugins: { legend: { display: false }, tooltip: { callbacks } },
    scales: {
      x: { stacked: true, grid: { display: false }, border: { color: colour("line") }, ticks: { ...ticks, maxRotation: 0, maxTicksLimit: 8 } },
      y: {
        stacked: true,
        beginAtZero: true,
        grid: { color: colour("line") },
        border: { display: false },
        ticks: { ...ticks, maxTicksLimit: 5, precision: 0, callback: (value) => brief(value) },
      },
    },
  };
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  forgetRemoved();
  for (const [chart, figures] of drawn) Object.assign(chart, { data: data(figures), options: options(figures) }).update();
});

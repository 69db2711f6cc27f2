import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Sample } from "../api/types.ts";
import { useStore } from "../browser/store.ts";
import { shade } from "../browser/theme.ts";
import { useWidth } from "../browser/use-width.ts";
import { compact, rate } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { TICK_SPACINGS } from "./ticks.ts";
import "uplot/dist/uPlot.min.css";
import "./rate-chart.css";

const HEIGHT = 168;

/** Items read in each second, over the time that a step has run. */
export function RateChart({ samples }: { readonly samples: readonly Sample[] }): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const width = useWidth(frame);
  const theme = useStore(shade);
  const [pointed, setPointed] = useState<number | null>(null);
  const [times, rates] = ratesOf(samples);

  useLayoutEffect(() => {
    if (!frame.current) return undefined;
    const created = new uPlot(optionsFor(frame.current, setPointed), [[], []], frame.current);
    plot.current = created;
    return () => created.destroy();
  }, [theme]);
  useLayoutEffect(() => plot.current?.setSize({ width, height: HEIGHT }), [theme, width]);
  useLayoutEffect(() => plot.current?.setData([times, rates]), [theme, samples]);

  const last = samples.at(-1);
  const average = last ? rate((1000 * last.read) / Math.max(1, last.elapsed)) : "";
  const peak = rate(Math.max(0, ...rates));
  const [time, value] = pointed === null ? [] : [times[pointed], rates[pointed]];
  return (
    <div class="rate-chart">
      <p class="faint figure">
        <span>
          <strong>{average}</strong> on average
        </span>
        <span>
          <strong>{peak}</strong> at the peak
        </span>
        {time !== undefined && value !== undefined && (
          <span>
            <strong>{rate(value)}</strong> at {duration(time)}
          </span>
        )}
      </p>
      <div ref={frame} role="img" aria-label="Chart of the items read in each second" />
    </div>
  );
}

function ratesOf(samples: readonly Sample[]): [times: number[], rates: number[]] {
  const points = samples.flatMap(({ elapsed, read }, index) => {
    const before = samples[index - 1] ?? { elapsed: 0, read: 0 };
    const span = elapsed - before.elapsed;
    // The last sample is taken as the step ends, and may follow the one before too closely to tell a rate.
    const isTooShort = span === 0 || (index === samples.length - 1 && span < elapsed / samples.length / 4);
    return isTooShort ? [] : [{ elapsed, rate: (1000 * (read - before.read)) / span }];
  });
  // The first rate has held since the start.
  const all = [...points.slice(0, 1).map((first) => ({ ...first, elapsed: 0 })), ...points];
  return [all.map((point) => point.elapsed), all.map((point) => point.rate)];
}

function optionsFor(frame: HTMLElement, onPoint: (index: number | null) => void): uPlot.Options {
  // A canvas knows no custom properties, so the style sheet hands these over in properties that the browser resolves.
  const {
    color,
    caretColor: line,
    outlineColor: fill,
    textDecorationColor: grid,
    fontFamily,
  } = getComputedStyle(frame);
  const axis = { stroke: color, font: `11px ${fontFamily}`, ticks: { show: false } };
  return {
    width: frame.clientWidth,
    height: HEIGHT,
    padding: [10, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { x: { time: false }, y: { range: (_plot, _least, most) => [0, (most || 1) * 1.15] } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 64,
        incrs: [...TICK_SPACINGS],
        grid: { show: false },
        values: (_plot, ticks) => ticks.map((tick) => (tick === 0 ? "0" : duration(tick))),
      },
      { ...axis, size: 38, space: 32, grid: { stroke: grid, width: 1 }, values: (_plot, ticks) => ticks.map(compact) },
    ],
    series: [{}, { stroke: line, fill, width: 1.75, points: { show: false } }],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
  };
}

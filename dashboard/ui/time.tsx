import type { VNode } from "preact";
import { useNow } from "../browser/clock.ts";
import { dayAndTime, duration, fullTime, lengthOf, relative, type Span } from "../format/times.ts";
import { Nothing } from "./table.tsx";

interface TimeProps {
  readonly time: string | null;
}

export function Moment({ time }: TimeProps): VNode {
  return time === null ? <Nothing /> : timeElement(time, dayAndTime(Date.parse(time)));
}

export function Ago({ time }: TimeProps): VNode {
  const now = useNow();
  return time === null ? <Nothing /> : timeElement(time, relative(Date.parse(time), now));
}

function timeElement(time: string, text: string): VNode {
  return (
    <time dateTime={time} title={fullTime(Date.parse(time))}>
      {text}
    </time>
  );
}

/** How long it took, or has taken so far. */
export function Elapsed({ of }: { readonly of: Span }): VNode {
  if (of.startTime === null) return <Nothing />;
  return of.endTime === null ? <Ticking of={of} /> : <span class="figure">{duration(lengthOf(of, 0))}</span>;
}

function Ticking({ of }: { readonly of: Span }): VNode {
  const seconds = Math.floor(lengthOf(of, useNow()) / 1000);
  return <span class="figure">{seconds === 0 ? "0s" : duration(seconds * 1000)}</span>;
}

import type { VNode } from "preact";
import { useNow } from "../browser/clock.ts";
import { dayAndTime, fullTime, relative } from "../format/times.ts";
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

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post } from "../api/client.ts";
import type { Calendar, Day } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { useTask } from "../api/use-task.ts";
import { address, filterBy, href, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { counted } from "../format/numbers.ts";
import { Button } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { Icon, type IconName } from "../ui/icon.tsx";
import { Notice } from "../ui/notice.tsx";
import { Badge, type Tone } from "../ui/status.tsx";
import { showError } from "../ui/toast.tsx";
import { BackfillDialog } from "./backfill-dialog.tsx";
import "./calendar.css";

const LOOKS: Readonly<Record<Day["state"], { readonly tone: Tone; readonly icon?: IconName }>> = {
  complete: { tone: "good", icon: "check" },
  running: { tone: "busy", icon: "spinner" },
  queued: { tone: "busy", icon: "waiting" },
  failed: { tone: "bad", icon: "failed" },
  stopped: { tone: "warn", icon: "paused" },
  missing: { tone: "warn", icon: "alert" },
  abandoned: { tone: "neutral", icon: "barred" },
  none: { tone: "neutral" },
};

const GAPS: readonly Day["state"][] = ["missing", "failed", "stopped"];

const MONTH = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });

/** The last day of the month that is `later` months after that of `day`. */
function endOfMonth(day: string, later: number): string {
  return new Date(Date.UTC(Number(day.slice(0, 4)), Number(day.slice(5, 7)) + later, 0)).toISOString().slice(0, 10);
}

interface CalendarProps {
  readonly job: string;
  readonly mayBackfill: boolean;
}

/** Three months of a job's days. It is not drawn for a job that has no day among its parameters. */
export function DaysCalendar({ job, mayBackfill }: CalendarProps): VNode | null {
  const until = useStore(route).query.get("until") ?? "";
  const to = /^[12]\d{3}-(0[1-9]|1[0-2])$/.test(until) ? endOfMonth(until, 0) : null;
  const { data } = useLive<Calendar>(address(["days"], { job, to }), ({ backlog }) =>
    backlog > 0 ? PACE.quick : PACE.slow,
  );
  const [range, setRange] = useState<readonly [string, string]>();
  const [isCancelling, cancel] = useTask(() => post<void>(address(["backfills", "cancel"], { job })), showError);
  const last = data?.days.at(-1)?.day;
  if (!data?.parameter || last === undefined) return null;

  const { parameter, parameters, days, backlog } = data;
  const gaps = days.filter(({ state }) => GAPS.includes(state));
  const months = [...new Set(days.map(({ day }) => day.slice(0, 7)))];
  const move = (later: number) => () => filterBy({ until: endOfMonth(last, later).slice(0, 7) });
  const tools = (
    <>
      <Button icon="left" label="Earlier months" onClick={move(-months.length)} />
      <Button icon="right" label="Later months" onClick={move(months.length)} />
      {mayBackfill && (
        <Button icon="calendar" onClick={() => setRange([gaps[0]?.day ?? "", gaps.at(-1)?.day ?? ""])}>
          Backfill
        </Button>
      )}
    </>
  );
  const stopper = mayBackfill && (
    <Button busy={isCancelling} onClick={cancel}>
      Cancel the rest
    </Button>
  );
  return (
    <Card title="Days" note={`By ${parameter}, with ${counted(gaps.length, "gap")}`} tools={tools} padded>
      <div class="stack">
        {backlog > 0 && (
          <Notice tone="busy" action={stopper}>
            A backfill has {counted(backlog, "value")} to go.
          </Notice>
        )}
        <div class="months">
          {months.map((month) => (
            <div key={month} role="group" aria-label={MONTH.format(new Date(month))}>
              <h3>{MONTH.format(new Date(month))}</h3>
              <div class="month" data-starts={new Date(month).getUTCDay() || 7}>
                {["M", "T", "W", "T", "F", "S", "S"].map((letter) => (
                  <span class="faint" aria-hidden="true">
                    {letter}
                  </span>
                ))}
                {days
                  .filter(({ day }) => day.startsWith(month))
                  .map((each) => (
                    <DayCell
                      key={each.day}
                      of={each}
                      onPick={mayBackfill ? () => setRange([each.day, each.day]) : undefined}
                    />
                  ))}
              </div>
            </div>
          ))}
        </div>
        <div class="row">
          {Object.entries(LOOKS).map(
            ([state, { tone, icon }]) =>
              icon &&
              days.some((day) => day.state === state) && (
                <Badge tone={tone} icon={icon}>
                  {state}
                </Badge>
              ),
          )}
        </div>
      </div>
      {range && <BackfillDialog {...{ job, parameter, parameters, range }} close={() => setRange(undefined)} />}
    </Card>
  );
}

/** A day that has run leads to its execution, and any other to a backfill. */
function DayCell({
  of: { day, state, executionId },
  onPick,
}: {
  readonly of: Day;
  readonly onPick: (() => void) | undefined;
}): VNode {
  const { tone, icon } = LOOKS[state];
  const label = `${Number(day.slice(8))} ${MONTH.format(new Date(day))}: ${state === "none" ? "not due" : state}`;
  const look = { class: "day", "data-tone": tone, "data-state": state, "aria-label": label, title: label };
  const content = (
    <>
      {Number(day.slice(8))}
      {icon && <Icon name={icon} />}
    </>
  );
  if (executionId !== null)
    return (
      <a {...look} href={href(["executions", executionId])}>
        {content}
      </a>
    );
  if (onPick && (state === "missing" || state === "none"))
    return (
      <button type="button" {...look} onClick={onPick}>
        {content}
      </button>
    );
  return (
    <span role="img" {...look}>
      {content}
    </span>
  );
}

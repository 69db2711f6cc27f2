import type { VNode } from "preact";
import type { Progress as Figures } from "../api/types.ts";
import { count, percent, rate } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { Progress } from "../ui/progress.tsx";
import "./step-progress.css";

/** How far a running step has come, how fast it goes, and how long it has left. */
export function StepProgress({ progress }: { readonly progress: Figures }): VNode {
  const { step, read, fraction, timeLeft } = progress;
  return (
    <div class="step-progress">
      <div>
        <span class="name truncate">{step}</span>
        {fraction !== null && <span class="figure faint">{percent(fraction)}</span>}
      </div>
      <div class="figure faint">
        {read > 0 && <span>{count(read)} read</span>}
        {read > 0 && progress.rate !== null && <span>{rate(progress.rate)}</span>}
        {timeLeft !== null && <strong>{duration(Math.ceil(timeLeft / 1000) * 1000)} left</strong>}
      </div>
      <Progress label={`Progress of ${step}`} fraction={fraction} />
    </div>
  );
}

import { end, fail, goTo, proceed, stop, type Step, type Steps } from "batchwright";
import type { GivenFlow, GivenStep, GivenTransition } from "./scenario.ts";

export type Branches = Record<string, Steps>;

/**
 * Writes a graph of transitions as a list with branches. Each step stands in the branch of one transition that leads
 * to it, and the others reach it by `goTo`. The first step is then the whole list, so a step that has no transitions
 * is the last of the flow, wherever it stands.
 */
export function flowOf({ steps, transitions }: GivenFlow, build: (step: GivenStep, on: Branches) => Step): Steps {
  const [first] = steps;
  if (!transitions || !first) return steps.map((step) => build(step, {}));

  const leaving = (name: string) => transitions.filter(({ from }) => from === name);
  const targetOf = (transition: GivenTransition) => {
    // A graph has no next step for a plain stop to go on with, so that is the one declared next.
    if (transition.stop) return steps[steps.findIndex(({ name }) => name === transition.from) + 1]?.name;
    return transition.to ?? transition.stopAndRestart;
  };

  // A step in a FAILED branch is taken to be cleaning up, so it stands there only if nothing else leads to it.
  const homes = new Map<string, GivenTransition | undefined>([[first.name, undefined]]);
  for (;;) {
    const open = transitions.filter((each) => homes.has(each.from) && !homes.has(targetOf(each) ?? first.name));
    const home = open.find((each) => !isFailure(each)) ?? open[0];
    if (!home) break;
    homes.set(targetOf(home) ?? "", home);
  }

  const place = (name: string): Step => {
    const step = steps.find((each) => each.name === name);
    if (!step) throw new Error(`A transition leads to "${name}", and there is no such step.`);
    const on = Object.fromEntries(leaving(name).map((transition) => [transition.on, branch(transition)]));
    return build(step, { ...on, ...(failsByDefault(Object.keys(on)) && { COMPLETED: [fail()] }) });
  };

  const branch = (transition: GivenTransition): Steps => {
    if (transition.end) return [end(transition.end === true ? undefined : transition.end)];
    if (transition.fail) return [fail(transition.fail === true ? undefined : transition.fail)];
    const target = targetOf(transition);
    const pause = transition.to === undefined ? [stop({ restartAt: transition.stopAndRestart })] : [];
    if (target === undefined) return pause;
    return [...pause, ...(homes.get(target) === transition ? [place(target), proceed()] : [goTo(target)])];
  };

  return [place(first.name)];
}

function isFailure({ on }: GivenTransition) {
  return on.includes("FAILED");
}

/** Spring Batch's builder adds a transition that fails the job to a step whose patterns catch neither of these codes. */
function failsByDefault(patterns: readonly string[]) {
  const catches = (pattern: string) => {
    const source = pattern.replace(/\W/g, (sign) => ({ "*": ".*", "?": "." })[sign] ?? `\\${sign}`);
    return ["COMPLETED", "FAILED"].some((code) => new RegExp(`^${source}$`).test(code));
  };
  return patterns.length > 0 && !patterns.some(catches);
}

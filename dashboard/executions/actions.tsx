import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post } from "../api/client.ts";
import type { ExecutionSummary, Items, Launched, Owed } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { useTask } from "../api/use-task.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { showError } from "../ui/toast.tsx";
import { openStarted } from "./open-started.ts";

interface ActionProps {
  readonly execution: ExecutionSummary;
}

/** A button for each thing that the server will do with the execution. Only abandoning cannot be undone, and asks first. */
export function Actions({ execution }: ActionProps): VNode {
  const { actions } = execution;
  return (
    <>
      {actions.includes("abandon") && <Abandon execution={execution} />}
      {actions.includes("stop") && <Stop execution={execution} />}
      {actions.includes("restart") && <Restart execution={execution} />}
    </>
  );
}

function Stop({ execution: { id, job, state } }: ActionProps): VNode {
  const [isBusy, stop] = useTask(() => post(`executions/${id}/stop`), showError);
  return (
    <Button icon="stop" label={`Stop ${job} #${id}`} busy={isBusy || state === "STOPPING"} onClick={stop}>
      Stop
    </Button>
  );
}

function Restart({ execution: { id, job } }: ActionProps): VNode {
  const [isBusy, restart] = useTask(
    () => openStarted(job, () => post<Launched>(`executions/${id}/restart`)),
    showError,
  );
  return (
    <Button kind="primary" icon="restart" label={`Restart ${job} #${id}`} busy={isBusy} onClick={restart}>
      Restart
    </Button>
  );
}

function Abandon({ execution }: ActionProps): VNode {
  const [isAsking, setAsking] = useState(false);
  return (
    <>
      <Button label={`Abandon ${execution.job} #${execution.id}`} onClick={() => setAsking(true)}>
        Abandon
      </Button>
      {isAsking && <AbandonDialog execution={execution} close={() => setAsking(false)} />}
    </>
  );
}

/** It has messages discarded only once it has shown them. Until then the server refuses to lose any. */
function AbandonDialog({ execution: { id, job }, close }: ActionProps & { readonly close: () => void }): VNode {
  const losses = useLive<Items<Owed>>(`executions/${id}/owed`, PACE.slow).data?.items ?? [];
  const discards = losses.some(({ isOnlyCopy }) => isOnlyCopy);
  const path = `executions/${id}/abandon${discards ? "?discard=true" : ""}`;
  const [isBusy, abandon] = useTask(() => post<void>(path).finally(close), showError);
  const buttons = (
    <>
      <Button onClick={close}>Keep it</Button>
      <Button kind="danger" busy={isBusy} onClick={abandon}>
        {discards ? "Abandon and lose the messages" : "Abandon for good"}
      </Button>
    </>
  );
  return (
    <Dialog title={`Abandon ${job} #${id}?`} buttons={buttons} onClose={close}>
      <p>
        The job can then never be restarted or launched with these parameters. What it has already committed to a
        database stays as it is.
      </p>
      {losses.map(({ what }) => (
        <p key={what}>
          <strong>This is lost:</strong> {what}
        </p>
      ))}
      <p>This cannot be undone.</p>
    </Dialog>
  );
}

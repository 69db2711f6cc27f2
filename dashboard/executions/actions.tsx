import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post } from "../api/client.ts";
import type { ExecutionSummary, Launched } from "../api/types.ts";
import { useTask } from "../api/use-task.ts";
import { go, href } from "../browser/route.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { showError } from "../ui/toast.tsx";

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
  const [isBusy, restart] = useTask(async () => {
    const { executionId } = await post<Launched>(`executions/${id}/restart`);
    go(href(["executions", executionId]));
  }, showError);
  return (
    <Button kind="primary" icon="restart" label={`Restart ${job} #${id}`} busy={isBusy} onClick={restart}>
      Restart
    </Button>
  );
}

function Abandon({ execution: { id, job } }: ActionProps): VNode {
  const [isAsking, setAsking] = useState(false);
  const close = (): void => setAsking(false);
  const [isBusy, abandon] = useTask(() => post<void>(`executions/${id}/abandon`).finally(close), showError);
  const buttons = (
    <>
      <Button onClick={close}>Keep it</Button>
      <Button kind="danger" busy={isBusy} onClick={abandon}>
        Abandon for good
      </Button>
    </>
  );
  return (
    <>
      <Button label={`Abandon ${job} #${id}`} onClick={() => setAsking(true)}>
        Abandon
      </Button>
      {isAsking && (
        <Dialog title={`Abandon ${job} #${id}?`} buttons={buttons} onClose={close}>
          <p>
            The job can then never be restarted or launched with these parameters. What it has already committed stays
            as it is.
          </p>
          <p>This cannot be undone.</p>
        </Dialog>
      )}
    </>
  );
}

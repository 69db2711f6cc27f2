import type { ComponentChildren, VNode } from "preact";
import { refresh } from "../api/client.ts";
import type { Live } from "../api/use-live.ts";
import { Button } from "./button.tsx";
import { Card } from "./card.tsx";
import { Empty, Loading } from "./notice.tsx";

interface LoadedProps<Data> {
  readonly live: Live<Data>;
  readonly children: (data: Data) => ComponentChildren;
}

/** Shows what was read, or else that it is on its way or why it is not. */
export function Loaded<Data>({ live: { data, error }, children }: LoadedProps<Data>): VNode {
  if (data !== undefined) return <>{children(data)}</>;
  if (!error) return <Loading />;
  return (
    <Card>
      <Empty icon="alert" title={error.status === 404 ? "Not found" : "This could not be loaded"}>
        <p>{error.message}</p>
        <Button icon="restart" onClick={refresh}>
          Try again
        </Button>
      </Empty>
    </Card>
  );
}

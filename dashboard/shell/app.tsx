import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { isLockedOut } from "../api/access.ts";
import { refresh } from "../api/client.ts";
import { InfoContext } from "../api/info.ts";
import { outage } from "../api/outage.ts";
import type { Info } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { route } from "../browser/route.ts";
import { isRevisit } from "../browser/scroll.ts";
import { useStore } from "../browser/store.ts";
import { dayAndTime } from "../format/times.ts";
import { Button } from "../ui/button.tsx";
import { Notice } from "../ui/notice.tsx";
import { Toast } from "../ui/toast.tsx";
import { CurrentPage } from "./current-page.tsx";
import { Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";
import "./app.css";

export function App(): VNode {
  return useStore(isLockedOut) ? <SignIn /> : <Frame />;
}

function Frame(): VNode {
  const info = useLive<Info>("info", 4 * PACE.slow).data;
  const { path, query } = useStore(route);
  const main = useRef<HTMLElement>(null);

  // A new page starts at its top, for the eye and for the keyboard. A new tab or filter leaves both where they are.
  const page = path.join("/");
  const cursor = query.get("cursor");
  const before = useRef({ page, cursor });
  useEffect(() => {
    if (page !== before.current.page || (cursor !== null && cursor !== before.current.cursor)) {
      if (!isRevisit()) scrollTo(0, 0);
      main.current?.focus({ preventScroll: true });
    }
    before.current = { page, cursor };
  }, [page, cursor]);

  return (
    <InfoContext.Provider value={info}>
      <div class="frame">
        <Sidebar info={info} onSkip={() => main.current?.focus()} />
        <main ref={main} tabIndex={-1}>
          <OutageBanner />
          <CurrentPage key={page} path={path} />
          <Toast />
        </main>
      </div>
    </InfoContext.Provider>
  );
}

function OutageBanner(): VNode | null {
  const current = useStore(outage);
  return (
    current && (
      <div class="outage">
        <Notice tone="warn" urgent action={<Button onClick={refresh}>Try now</Button>}>
          <strong>{current.message}</strong>{" "}
          {current.since !== undefined && `What you see is from ${dayAndTime(current.since)}. `}The page keeps trying.
        </Notice>
      </div>
    )
  );
}

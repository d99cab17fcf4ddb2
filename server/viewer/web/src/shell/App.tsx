import { Link, Route, Switch } from "wouter";
import { useConnection } from "../api/connection";
import { useFailover } from "../api/failover";
import { isSignedOut } from "../api/http";
import { useSession } from "../api/queries";
import { JobPage } from "../pages/job/JobPage";
import { JobsPage } from "../pages/jobs/JobsPage";
import { NodesPage } from "../pages/nodes/NodesPage";
import { OverviewPage } from "../pages/overview/OverviewPage";
import { PlanPage } from "../pages/plan/PlanPage";
import { UsersPage } from "../pages/users/UsersPage";
import { Page } from "../ui/layout";
import { Empty } from "../ui/states";
import { Header } from "./Header";

export function App() {
  const session = useSession();
  const connection = useConnection();
  useFailover(session.data?.links, connection === "unreachable");
  if (isSignedOut(session.error)) return <SignedOut />;
  return (
    <>
      <a className="skip" href="#main">
        Skip to content
      </a>
      <Header session={session.data} isLive={connection === "live"} />
      {connection !== "live" && (
        <p className="banner" role="alert">
          <strong>Disconnected.</strong>{" "}
          {connection === "unreachable" ? "This head does not answer." : "The server is not ready, as in a failover."}{" "}
          What you see may be out of date. Trying again…
        </p>
      )}
      <main id="main">
        <Switch>
          <Route path="/" component={OverviewPage} />
          <Route path="/jobs" component={JobsPage} />
          <Route path="/jobs/:id">{({ id }) => <JobPage key={id} id={id} />}</Route>
          <Route path="/users" component={UsersPage} />
          <Route path="/nodes" component={NodesPage} />
          <Route path="/plan" component={PlanPage} />
          <Route component={NotFound} />
        </Switch>
      </main>
    </>
  );
}

function SignedOut() {
  return (
    <main className="signed-out">
      <Page title="Your session has ended">
        <p role="alert">
          To get in again, run <code>qorum view</code> on the cluster and open the link that it prints.
        </p>
      </Page>
    </main>
  );
}

function NotFound() {
  return (
    <Page title="Page not found">
      <Empty title="There is no page at this address">
        <Link href="/">Go to the overview</Link>
      </Empty>
    </Page>
  );
}

"""A layer in front of moto that adds what EC2 does and moto does not.

That is: client tokens (for one zone each, as at EC2), MaxCount, capacity, limits on batches, protection,
listings that lag, instances that EC2 ends by itself, terminated ones without their network, the spot market,
and any error or lost reply on demand.
"""

import http.client
import threading
import time
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode
from xml.etree import ElementTree

from tests.integration.ec2.spot import SpotMarket, listed

BATCHES = {"TerminateInstances": ("InstanceId.", 1000), "DescribeInstanceTypes": ("InstanceType.", 100)}
LOST, PASSED = object(), object()


def error(code, status=400, message="Refused by the test."):
    body = f"<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>"
    return status, body.encode()


class FaultLayer:
    def __init__(self, moto_port, region, listener=None):
        self.calls = []
        self.room = {}
        """How many more instances fit, by subnet, market (`spot` or `on_demand`) or type; None stands for any."""
        self.over_quota = set()
        """Markets."""
        self.denied = set()
        """Actions."""
        self.protected = set()
        self.spot = SpotMarket()
        self.down = False
        self.page_size = None
        self.after_change = lambda: None
        self._moto_port, self._region = moto_port, region
        self._next = defaultdict(deque)
        self._tokens, self._ended = {}, set()
        self._shown = defaultdict(dict)
        self._stale = None
        self.lock = threading.RLock()
        """While a test holds it, no call is answered."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if listener:
            self._server.socket.close()
            self._server.socket = listener
        self._server.layer = self
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def refuse(self, action, code, status=400):
        self._next[action].append(error(code, status))

    def lose_reply(self, action):
        """The next such call that succeeds is carried out, and then its connection is closed."""
        self._next[action].append(LOST)

    def let_pass(self, action):
        """Faults come in the order in which they were asked for. This puts a sound call between them."""
        self._next[action].append(PASSED)

    def lag(self, cluster_id):
        """Until `catch_up`, listings show this moment."""
        ours = {"Filter.1.Name": "tag:fleetkeeper:cluster", "Filter.1.Value.1": cluster_id}
        self._stale = self._describe({"Action": "DescribeInstances", **ours})

    def catch_up(self):
        self._stale = None

    def end(self, instance, reason):
        """EC2 terminates the instance by itself."""
        with self.lock:
            self._ended.add(instance)
            self.show(instance, "stateReason/code", reason)
            self.show(instance, "reason", time.strftime("Service initiated (%Y-%m-%d %H:%M:%S GMT)", time.gmtime()))
            if instance in self.spot.requests:
                self.spot.requests[instance] = "instance-terminated-no-capacity"
            self._forward({"Action": "TerminateInstances", "InstanceId.1": instance})
            self.after_change()

    def show(self, instance, field, text):
        """Listings give this in place of moto's text. `field` is a path in their XML, such as `instanceState/name`."""
        self._shown[instance][field] = text

    def made(self, action):
        return [call for call in self.calls if call["Action"] == action]

    def answer(self, call):
        action = call["Action"]
        with self.lock:
            self.calls.append(call)
            waiting = self._next[action]
            if waiting and waiting[0] not in (LOST, PASSED):
                return waiting.popleft()
            reply = self._refusal(call) or self._carry_out(call)
            if waiting and reply[0] == 200 and waiting.popleft() is LOST:
                reply = LOST
            if not action.startswith("Describe"):
                self.after_change()
            return reply

    def _refusal(self, call):
        action = call["Action"]
        prefix, most = BATCHES.get(action, ("ResourceId.", 1000))
        if self.down:
            return error("Unavailable", 503)
        if action in self.denied:
            return error("UnauthorizedOperation", 403, "Not authorized. Encoded authorization failure message: xyz")
        if len(listed(call, prefix)) > most or len(call.get("ClientToken", "")) > 64:
            return error("InvalidParameterValue")
        if action == "TerminateInstances" and self.protected & set(listed(call, "InstanceId.")):
            return error("OperationNotPermitted")
        if action == "StartInstances" and self._ended & set(listed(call, "InstanceId.")):
            return error("IncorrectInstanceState")
        return None

    def _carry_out(self, call):
        if call["Action"] == "RunInstances" and "DryRun" not in call:
            return self._run(call)
        if call["Action"] == "DescribeInstances":
            return self._stale or self._describe(call)
        if call["Action"] == "DescribeSpotPriceHistory":
            return self.spot.price_history(call)
        if call["Action"] == "DescribeSpotInstanceRequests":
            return self.spot.describe_requests(call)
        return self._forward(call)

    def _run(self, call):
        key = call.get("SubnetId"), call["ClientToken"]
        if key in self._tokens:
            first, reply = self._tokens[key]
            return reply if call == first else error("IdempotentParameterMismatch")
        market = call.get("InstanceMarketOptions.MarketType", "on_demand")
        if market in self.over_quota:
            return error("MaxSpotInstanceCountExceeded" if market == "spot" else "VcpuLimitExceeded")
        limits = self.room.keys() & {call.get("SubnetId"), market, call["InstanceType"], None}
        count = min([int(call["MaxCount"]), *(self.room[limit] for limit in limits)])
        if count < int(call["MinCount"]):
            return error("InsufficientInstanceCapacity", 500)
        reply = self._forward({**call, "MinCount": count})
        if reply[0] == 200:
            self._tokens[key] = call, reply
            if market == "spot":
                launched = ElementTree.fromstring(reply[1]).findall("{*}instancesSet/{*}item/{*}instanceId")
                self.spot.requests |= {each.text: "fulfilled" for each in launched}
            for limit in limits:
                self.room[limit] -= count
        return reply

    def _describe(self, call):
        status, body = self._forward({**call, "MaxResults": self.page_size} if self.page_size else call)
        reply = ElementTree.fromstring(body)
        for instance in reply.findall(".//{*}instancesSet/{*}item"):
            for field, text in self._shown[instance.findtext("{*}instanceId")].items():
                instance.find("{*}" + field.replace("/", "/{*}")).text = text
            if instance.findtext("{*}instanceState/{*}name") == "terminated":
                for network in (*instance.findall("{*}subnetId"), *instance.findall("{*}vpcId")):
                    instance.remove(network)
        return status, ElementTree.tostring(reply)

    def _forward(self, call):
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            # moto takes the service and the region from the signature's scope.
            "Authorization": f"AWS4-HMAC-SHA256 Credential=dummy/20260101/{self._region}/ec2/aws4_request",
        }
        moto = http.client.HTTPConnection("127.0.0.1", self._moto_port, timeout=120)
        try:
            moto.request("POST", "/", urlencode({"Version": "2016-11-15", **call}), headers)
            response = moto.getresponse()
            return response.status, response.read()
        finally:
            moto.close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        reply = self.server.layer.answer(call)
        if reply is not LOST:
            status, body = reply
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass

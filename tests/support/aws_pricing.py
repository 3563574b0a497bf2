"""A stand-in for GetProducts of AWS's pricing service, which moto lacks.

Its protocol and errors follow botocore's description of the service, and its products the shape of published replies.
As there, one instance type has many products, of which only one is plain Linux on demand.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.aws import REGION

_PAGE_SIZE = 1
_PLAIN = {
    "servicecode": "AmazonEC2",
    "regionCode": REGION,
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "tenancy": "Shared",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
    "licenseModel": "No License required",
    "operation": "RunInstances",
}
_OTHERS = [
    {"marketoption": "CapacityBlock", "operation": "RunInstances:CB"},
    {"regionCode": "sa-east-1"},
    {"operatingSystem": "Windows", "operation": "RunInstances:0002"},
    {"preInstalledSw": "SQL Ent", "operation": "RunInstances:0100"},
    {"tenancy": "Dedicated"},
    {"capacitystatus": "UnusedCapacityReservation"},
]


def _terms(sku, code, *rates):
    dimensions = {
        f"{sku}.{code}.{number}": {"unit": unit, "pricePerUnit": {"USD": f"{price:.10f}"}, "appliesTo": []}
        for number, (unit, price) in enumerate(rates)
    }
    return {f"{sku}.{code}": {"sku": sku, "offerTermCode": code, "priceDimensions": dimensions, "termAttributes": {}}}


def _product(sku, attributes, price):
    return {
        "serviceCode": "AmazonEC2",
        "product": {"productFamily": "Compute Instance", "sku": sku, "attributes": attributes},
        "terms": {
            "Reserved": _terms(sku, "38NPMPTW36", ("Quantity", 5000 * price), ("Hrs", price / 5)),
            "OnDemand": _terms(sku, "JRTCKXETXF", ("Hrs", price)),
        },
    }


def refusal(code, status=400):
    return status, json.dumps({"__type": code, "Message": "Refused by the test."})


class PricingService:
    def __init__(self, prices):
        self.prices = dict(prices)
        self.calls = []
        """The scope of each call's signature, such as `eu-central-1/pricing`."""
        self.reply = None
        """A status and a body to give in place of the products."""
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, headers, call):
        self.calls.append("/".join(headers["Authorization"].split("/")[2:4]))
        self.may_answer.wait()
        if self.reply:
            return self.reply
        if (headers["X-Amz-Target"], call["ServiceCode"]) != ("AWSPriceListService.GetProducts", "AmazonEC2"):
            return refusal("InvalidParameterException")
        wanted = {each["Field"]: each["Value"] for each in call.get("Filters", ())}.items()
        found = [json.dumps(each) for each in self._products() if wanted <= each["product"]["attributes"].items()]
        start = int(call.get("NextToken", 0))
        end = start + _PAGE_SIZE
        more = {"NextToken": str(end)} if end < len(found) else {}
        return 200, json.dumps({"FormatVersion": "aws_v1", "PriceList": found[start:end], **more})

    def _products(self):
        for name, price in self.prices.items():
            for number, other in enumerate([*_OTHERS, {}]):
                attributes = {**_PLAIN, "instanceType": name, **other}
                yield _product(f"{name}-{number}", attributes, 3 * price if other else price)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = self.server.service.answer(self.headers, call)
        self.send_response(status)
        self.send_header("Content-Type", "application/x-amz-json-1.1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass

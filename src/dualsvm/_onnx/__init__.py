"""Export to ONNX.

The graphs of scikit-learn's steps are our own, because skl2onnx's round to float32 and read text
and missing values in other ways than the steps do. `steps.py` lists the accepted classes. After a
step's operators are added, that part is cut out of the graph and run on rows from `probes.py`.

To accept another step, add its converter and a case in tests/shipping/test_onnx_steps.py, which
fails while a listed class has none.
"""

{
  "name": "churn",
  "source": "days/",
  "label": "churned",
  "features": {
    "exclude": [
      "customer_id",
      "tier",
      "spend"
    ],
    "add": {
      "size": [
        {
          "column": "visits per week"
        },
        "log1p",
        {
          "bucketize": 3
        }
      ],
      "pair": [
        {
          "cross": [
            "plan",
            "region"
          ]
        }
      ]
    }
  },
  "train": {
    "hidden": [
      2
    ],
    "epochs": 2
  },
  "reused_files": "refer",
  "root": "root",
  "gates": {
    "enforce": false
  },
  "publish": "models"
}